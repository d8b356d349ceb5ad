/* Finds where in the host's cgroup hierarchies, of version 1 or 2, a sandbox's cgroups can go. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define CGROUP_PREFIX "liteshield-"

struct hierarchy {
    bool is_v2;
    size_t mount_length;      /* how much of the directory is the hierarchy's mount point */
    char directory[PATH_MAX]; /* the launcher's own cgroup, until hierarchy_enable moves it up */
};

/* The hierarchy of version 1 that has the controller, or else that of version 2, if it is mounted.
 */
bool hierarchy_find(const char *controller, struct hierarchy *found);

/* Whether the launcher's cgroup of version 2 has the controller. */
bool hierarchy_offers(const struct hierarchy *hierarchy, const char *controller);

/*
 * Version 2 gives controllers only to the children of a cgroup that holds no process. This makes
 * `directory` such a cgroup, with `controllers` (as in "+memory +pids") enabled, or returns -errno.
 * Unless `may_rearrange`, it uses only a cgroup that is ready.
 */
int hierarchy_enable(struct hierarchy *hierarchy, const char *controllers, bool may_rearrange);

/* Undoes a rearrangement that served this launcher alone. It works under the launcher's filter. */
void hierarchy_restore(void);

/* Adds the descriptors that hierarchy_restore needs, and returns the list's new end. */
int *hierarchy_list_descriptors(int *list);

/* Returns 0 or -errno. */
int cgroup_file_write(int directory, const char *name, const char *text);

/* Reads on from the descriptor's position: the number after `key`, or the first for NULL, or else
 * 0. */
unsigned long long cgroup_counter_read(int fd, const char *key);
