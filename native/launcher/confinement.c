#include "launcher/confinement.h"

#include "ipc/areas.h"
#include "launcher/cgroups.h"
#include "launcher/gateway.h"
#include "launcher/host_user.h"
#include "lib/confine/fail.h"
#include "lib/confine/guest_user.h"
#include "lib/confine/layers.h"
#include "lib/confine/pinned.h"
#include "lib/confine/privileges.h"
#include "lib/service/service.h"

#include <linux/capability.h>
#include <sys/mman.h>
#include <unistd.h>

/* The filter then allows calls with paths, which have to be pinned. */
static bool has_files_to_change(void) {
    return cgroups_exist() || plan->report_path;
}

static void confine(const char *name, uint64_t capabilities) {
    become_private_process(name);
    drop_capabilities(capabilities);
    if (has_files_to_change()) {
        pins_enforce();
    }
}

/* To remove its cgroups and replace the report, root keeps its reach, for pinned calls alone. */
void confine_outsider(const char *name, pid_t child) {
    uint64_t capabilities = 0;
    if (has_files_to_change()) {
        host_user_write_as_caller();
        capabilities = held_capabilities() & (1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER);
    }
    confine(name, capabilities);
    restrict_kill(child, gateway_pid() ? gateway_pid() : child);
    install_filter(&plan->filters[ROLE_LAUNCHER]);
}

/* These have closed the descriptors that the pinned calls name. */
void confine_insider(const char *name) {
    if (shared) {
        size_t page = (size_t)getpagesize(); /* It says which overlays hold changes. */
        must(munmap((char *)shared + page, areas.size - page), "leave shared memory");
    }
    /* Without namespaces, the outer init may have to end guests of another user. */
    confine(name, guest_host_id && !layers.has_namespaces ? 1U << CAP_KILL : 0);
    install_filter(&plan->filters[ROLE_LAUNCHER]);
}
