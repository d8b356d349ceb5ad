#include "launcher/host_user.h"

#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <grp.h>
#include <linux/securebits.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool was_root;
static gid_t callers_group;

bool host_user_is_another(void) {
    return plan->host_user.is_set && plan->host_user.uid != geteuid();
}

void host_user_become(void) {
    const struct plan_host_user *user = &plan->host_user;
    if (!host_user_is_another()) {
        return;
    }
    if (geteuid() != 0) {
        fail("start it as root, or leave --host-user out", "only root can act as another user");
    }
    int parent_death_signal;
    must(prctl(PR_GET_PDEATHSIG, &parent_death_signal), "act as the host user");
    callers_group = getegid();
    /* Capabilities stay for the rest of the set-up. A child loses them with its user namespace. */
    must(prctl(PR_SET_SECUREBITS, prctl(PR_GET_SECUREBITS) | SECBIT_NO_SETUID_FIXUP),
         "act as the host user");
    must(setgroups(user->group_count, user->groups), "take the host user's groups");
    must(setresgid(user->gid, user->gid, user->gid), "take the host user's group");
    must(setresuid(user->uid, user->uid, user->uid), "act as the host user");
    must(prctl(PR_SET_PDEATHSIG, parent_death_signal), "act as the host user");
    was_root = true;
}

void host_user_write_as_caller(void) {
    if (was_root) {
        int parent_death_signal;
        must(prctl(PR_GET_PDEATHSIG, &parent_death_signal), "write as the caller");
        setfsgid(callers_group);
        setfsuid(0);
        must(prctl(PR_SET_PDEATHSIG, parent_death_signal), "write as the caller");
    }
}
