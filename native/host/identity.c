#include "host/identity.h"

#include "host/unmapped_ids.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/obstacles.h"
#include "lib/service/service.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAP_LINE_SIZE = sizeof "4294967295 4294967295 1\n"
};

/* Set in the launcher, before its fork. */
static bool root_maps;

static uint32_t id_at(uint32_t index, bool group) {
    return group ? plan->identities.list[index].gid : plan->identities.list[index].uid;
}

/* The kernel then refuses every other ID, whatever the workload's capabilities. */
static void map_listed(pid_t outer_init, const char *file, bool group) {
    char map[(MAX_IDENTITIES + 1) * MAP_LINE_SIZE];
    uint32_t own = group ? getegid() : geteuid();
    char *end = map + sprintf(map, "%u %u 1\n", own, own);
    struct identities earlier = plan->identities;
    for (earlier.count = 0; earlier.count < plan->identities.count; earlier.count++) {
        uint32_t id = id_at(earlier.count, group);
        if (id != own && !identities_have(&earlier, group, id)) {
            end += sprintf(end, "%u %u 1\n", id, id);
        }
    }
    must_be_permitted(write_process_file(outer_init, file, map) ? 0 : -1,
                      "map the users into the sandbox");
}

static void map_caller(pid_t outer_init, const char *file, bool group) {
    char map[MAP_LINE_SIZE];
    uint32_t own = group ? getegid() : geteuid();
    (void)sprintf(map, "%u %u 1\n", plan->identities.count ? id_at(0, group) : own, own);
    must_be_permitted(write_process_file(outer_init, file, map) ? 0 : -1,
                      "map the user into the sandbox");
}

void identity_prepare(void) {
    root_maps = geteuid() == 0;
    if (!root_maps && plan->identities.count > 1) {
        fail("start it as root without --host-user, or use the userspace engine",
             "in the host engine `users` are the host's own, which only root can become (%s)",
             plan->users[1].origin);
    }
}

void host_map_identities(pid_t outer_init) {
    if (root_maps && plan->identities.count > 1) {
        map_listed(outer_init, "uid_map", false);
        map_listed(outer_init, "gid_map", true);
    } else if (root_maps) {
        must_be_permitted(
            map_all_ids(outer_init, "uid_map") && map_all_ids(outer_init, "gid_map") ? 0 : -1,
            "map the users into the sandbox");
    } else {
        must_be_permitted(write_process_file(outer_init, "setgroups", "deny") ? 0 : -1,
                          "map the user");
        map_caller(outer_init, "uid_map", false);
        map_caller(outer_init, "gid_map", true);
    }
}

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

void identity_assume(void) {
    uint64_t ceiling = plan->host.capabilities;
    for (unsigned long number = 0; prctl(PR_CAPBSET_READ, number) >= 0; number++) {
        if (!(ceiling >> number & 1)) {
            must(prctl(PR_CAPBSET_DROP, number), "lower the capability ceiling");
        }
    }
    if (root_maps && plan->identities.count > 0 && plan->users[0].text[0]) {
        become_user();
    }
    hold_capabilities(ceiling);
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    if (!root_maps || plan->identities.count > 1) {
        struct identities own = {1, {{geteuid(), getegid()}}};
        unmapped_ids_refuse(plan->identities.count ? &plan->identities : &own);
    }
}
