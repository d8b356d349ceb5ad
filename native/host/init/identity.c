#include "host/init/identity.h"

#include "host/init/unmapped_ids.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void become_user(void) {
    struct identity user = plan->identities.list[0];
    must(prctl(PR_SET_KEEPCAPS, 1), "become the policy's user");
    /* Root of a container may have been denied this, and then has no groups to lose. */
    must(setgroups(1, &user.gid) == 0 || errno == EPERM ? 0 : -1, "take the user's groups");
    must(setresgid(user.gid, user.gid, user.gid), "become the policy's user");
    must(setresuid(user.uid, user.uid, user.uid), "become the policy's user");
}

/* User 0 gets the bounding set from exec. Any other keeps only what is ambient. */
static void hold_capabilities(uint64_t ceiling) {
    uint64_t passed_on = geteuid() == 0 ? 0 : ceiling;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[2];
    for (unsigned word = 0; word < 2; word++) {
        sets[word].effective = sets[word].permitted = (uint32_t)(ceiling >> 32 * word);
        sets[word].inheritable = (uint32_t)(passed_on >> 32 * word);
    }
    must(syscall(SYS_capset, &header, sets), "drop capabilities");
    for (unsigned long number = 0; number < 64; number++) {
        if (passed_on >> number & 1) {
            must(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0), "pass a capability on");
        }
    }
}

void identity_assume(bool is_mapped_by_root) {
    uint64_t ceiling = plan->host.capabilities;
    for (unsigned long number = 0; prctl(PR_CAPBSET_READ, number) >= 0; number++) {
        if (!(ceiling >> number & 1)) {
            must(prctl(PR_CAPBSET_DROP, number), "lower the capability ceiling");
        }
    }
    if (is_mapped_by_root && plan->identities.count > 0 && plan->users[0].text[0]) {
        become_user();
    }
    hold_capabilities(ceiling);
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    if (!is_mapped_by_root || plan->identities.count > 1) {
        struct identities own = {1, {{geteuid(), getegid()}}};
        unmapped_ids_refuse(plan->identities.count ? &plan->identities : &own);
    }
}
