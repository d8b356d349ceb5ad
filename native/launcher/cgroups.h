/*
 * A sandbox's cgroups: one in each hierarchy that it needs. Memory and CPU time count the services
 * too, and `pids` only the guest, so with that limit a cgroup has a leaf for each side. The
 * launcher stays outside, where no limit can keep it from reporting and cleaning up.
 */
#pragma once

#include "lib/confine/cgroup_entry.h"
#include "lib/service/service.h"

#include <stdio.h>

enum cgroup_side {
    CGROUP_SERVICES,
    CGROUP_GUEST,
    CGROUP_SIDE_COUNT,
};

/* Each is 0 if no cgroup counts it. */
struct cgroup_usage {
    uint64_t cpu_micros;
    uint64_t peak_memory;
    uint64_t oom_kills;
    uint64_t throttled_periods;
    uint64_t refused_forks;
};

/*
 * Both fail the sandbox if a limit cannot be enforced. The first names the cgroups, after which
 * cgroups_remove works, and says whether there are any.
 */
bool cgroups_plan(void);
void cgroups_create(void);

/* In place of both, a joined sandbox opens its workload's. */
void cgroups_join(void);

const struct cgroup_entry *cgroups_entry(enum cgroup_side side);

struct memory_counters cgroups_memory_counters(void);

/* For the manager: pairs of a key and a path, each ending with NUL. */
void cgroups_describe_directories(FILE *stream);
void cgroups_describe_entrances(FILE *stream);

bool cgroups_exist(void);

/* Adds the descriptors that the next two need, and returns the list's new end. */
int *cgroups_list_descriptors(int *list);

/* These work under the launcher's filter, once. */
struct cgroup_usage cgroups_measure(void);
void cgroups_remove(void);
