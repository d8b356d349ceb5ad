#include "lib/confine/guest_user.h"

#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"

#include <errno.h>
#include <grp.h>
#include <sys/fsuid.h>
#include <unistd.h>

uint32_t guest_host_id;

void guest_user_become(void) {
    static const char action[] = "give the workload a user of its own";
    if (!guest_host_id) {
        return;
    }
    /* A user namespace further out may have fixed the groups for good. */
    must(setgroups(0, NULL) == 0 || errno == EPERM ? 0 : -1, action);
    must(setresgid(guest_host_id, guest_host_id, guest_host_id), action);
    must(setresuid(guest_host_id, guest_host_id, guest_host_id), action);
}

void guest_user_assume_for_files(void) {
    if (guest_host_id) {
        uint64_t held = held_capabilities();
        setfsgid(guest_host_id);
        setfsuid(guest_host_id);
        drop_capabilities(held); /* Linux has set those over files aside. */
    }
}
