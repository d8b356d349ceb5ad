/* How a process moves into the sandbox's cgroups, which the launcher has made and opened. */
#pragma once

#include "lib/confine/fail.h"
#include "lib/plan/plan.h"

#include <unistd.h>

struct cgroup_entry {
    size_t count;
    int fds[MAX_CGROUPS]; /* one file in each hierarchy */
    bool is_optional;     /* A report can do without cgroups, and a limit cannot. */
};

/* The calling process must have one thread. */
static inline void cgroup_enter(const struct cgroup_entry *entry) {
    for (size_t i = 0; i < entry->count; i++) {
        if (write(entry->fds[i], "0", 1) < 0 && !entry->is_optional) {
            must(-1, "enter the sandbox's cgroup");
        }
    }
}
