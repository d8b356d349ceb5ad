/* The guest's /proc, the settings made through it, and the host's /proc kept out of mounts. */
#pragma once

#include "lib/plan/plan.h"

/* The calling process's, detached and read-only. */
int procfs_make_for_guest(void);

/* In the staging root: covers all that describes the host, apart from what ordinary programs read.
 */
void procfs_mask(const char *path);

/* In the staging root: a copy for a proc mount, without init. In a join, its hidden paths are
 * covered. */
int procfs_copy_for(const struct plan_mount *mount);

/* The first runs while the host's files are in sight, the second once the mount is in the tree. */
void procfs_list_hosts(void);
void procfs_cover_hosts(const struct plan_mount *mount, const char *real_source);
