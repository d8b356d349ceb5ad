/*
 * Gives each mount its root, as a descriptor.
 *
 * With namespaces, those are attached in a root directory of the service's own: a read-only tmpfs
 * with one numbered entry for each, and "fd", the service's /proc/self/fd, through which it reopens
 * files that it holds. single_files.h adds a covered directory. Without namespaces they are the
 * sources themselves, and /proc/self stands for that root.
 *
 * Everything here except the first four functions is for set-up, and fails the sandbox on error.
 */
#pragma once

#include "fs/backend.h"

#include <time.h>

int staging_root(void);
time_t staging_start_time(void);

/* The mount that a path of the kernel's lies in, or NULL. Stores where the root's name ends. */
const struct plan_mount *staging_find(const char *path, const char **rest);

/* A host mount may contain a procfs, whose files would expose this service. */
bool staging_is_host_procfs(const struct place *place);

/*
 * Stages every mount of the plan and leaves the host's files behind. Returns them in the plan's
 * order; one whose optional source is missing has no backend.
 */
struct mount *staging_enter(int procfs);

/*
 * For a joined sandbox, in place of staging_enter: takes a copy of the workload's root, with its
 * own "fd" and "proc". The caller then adopts each mount by the name that the workload's service
 * gave it.
 */
void staging_join(int procfs);
void staging_adopt(struct mount *mount, const struct plan_placement *placement);

/* Whether joined sandboxes get the mount's root from the manager, as a descriptor. */
bool staging_passes_root(const struct mount *mount);

/* An empty, read-only directory. */
struct mount *staging_add_scaffold(void);

void staging_seal(void);
