#include "launcher/cgroup_cleaner.h"

#include "launcher/cgroups.h"
#include "launcher/confinement.h"
#include "launcher/hierarchies.h"
#include "launcher/host_user.h"
#include "launcher/secrets.h"
#include "lib/confine/children.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_KEPT_DESCRIPTORS = 32,
};

static pid_t cleaner;
static int lifeline = -1;

static _Noreturn void clean_up_after_launcher(int reader) {
    on_failure = NULL;
    must(setsid(), "leave the caller's session"); /* A whole job may be killed. */
    must(chdir("/"), "leave the working directory");
    secrets_forget_environment();
    int kept[MAX_KEPT_DESCRIPTORS] = {reader};
    keep_only_descriptors(kept, (size_t)(cgroups_list_descriptors(kept + 1) - kept));
    host_user_become(); /* If it cannot, neither can the launcher, which says so. */
    confine_outsider("liteshield-tidy", getpid());
    char dismissal;
    if (read(reader, &dismissal, 1) == 0) {
        cgroups_remove();
        hierarchy_restore();
    }
    _exit(0);
}

void cgroup_cleaner_start(void) {
    int ends[2];
    must(pipe(ends), "create a pipe");
    cleaner = (pid_t)must(fork(), "start the cgroup cleaner");
    if (cleaner == 0) {
        clean_up_after_launcher(ends[0]);
    }
    close(ends[0]);
    lifeline = ends[1];
}

int cgroup_cleaner_descriptor(void) {
    return lifeline;
}

void cgroup_cleaner_dismiss(void) {
    if (lifeline >= 0 && (write(lifeline, "", 1) == 1 || errno == EPIPE)) {
        wait_for_child(cleaner, NULL, 0, NULL);
    }
}
