/*
 * The fs service's own root directory: a read-only tmpfs with one numbered entry for each mount,
 * and "fd", the service's /proc/self/fd, through which it reopens files that it holds.
 * Everything here except the first two functions is for set-up, and fails the sandbox on error.
 */
#pragma once

#include "services/fs/backend.h"

int staging_root(void);

/* A host mount may contain a procfs, whose files would expose this service. */
bool staging_is_host_procfs(const struct file_status *status);

/*
 * Stages every mount of the plan and leaves the host's files behind. Returns them in the plan's
 * order; one whose optional source is missing has no backend.
 */
struct mount *staging_enter(int procfs);

/* An empty, read-only directory. */
struct mount *staging_add_scaffold(void);

/* Covers a host file that another mount takes the place of, in case it has a second spelling. */
void staging_mask(const struct place *place);

void staging_seal(void);
