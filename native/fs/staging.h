/*
 * The fs service's own root directory: a read-only tmpfs with one numbered entry for each mount,
 * and "fd", the service's /proc/self/fd, through which it reopens files that it holds.
 * single_files.h adds a covered directory.
 * Everything here except the first three functions is for set-up, and fails the sandbox on error.
 */
#pragma once

#include "fs/backend.h"

int staging_root(void);

/* The mount that a path in this root starts with, or NULL. Stores where its name ends. */
const struct plan_mount *staging_find(const char *path, char **rest);

/* A host mount may contain a procfs, whose files would expose this service. */
bool staging_is_host_procfs(const struct file_status *status);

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

/* An empty, read-only directory. */
struct mount *staging_add_scaffold(void);

/* Covers a host file that another mount takes the place of, in case it has a second spelling. */
void staging_mask(const struct place *place);

static inline bool staging_needs_mask(const struct place *place) {
    return place->found && !S_ISLNK(place->status.mode) && place->mount->spec &&
           mount_shows_host(place->mount->spec);
}

void staging_seal(void);
