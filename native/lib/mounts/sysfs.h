/*
 * The sandbox's own /sys: its CPUs, and its limits as the files of a cgroup of version 2. All of it
 * is made up from the plan and from the CPUs that the workload may use. The host's is never read.
 */
#pragma once

#include <stddef.h>

#define SYSFS_CGROUP "/fs/cgroup"

struct sysfs_entry {
    const char *path; /* from the root of /sys, whose own is empty */
    const char *text; /* NULL for a directory */
};

struct sysfs {
    struct sysfs_entry *entries; /* Each follows its directory. */
    size_t count;
};

/* For set-up, while the caller still has the workload's CPUs. The entries are never freed. */
struct sysfs sysfs_describe(void);

/* Those CPUs as a line of ranges, such as "0-3,8\n". The caller owns it. */
char *sysfs_spell_usable_cpus(void);
