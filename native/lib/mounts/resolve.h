/*
 * Opens paths that may hold links which a workload has made. The kernel does all the resolving,
 * through openat2, so no link can be swapped between a check and the open. Each function returns a
 * descriptor, or -1 with errno.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As openat, under the RESOLVE_ flags in `restrictions`. */
int open_restricted(int directory, const char *path, int flags, uint64_t restrictions);

/* A link anywhere in the path gives ELOOP. */
int open_without_links(const char *path, int flags);

/* Opens a source on the host. If the launcher has pinned it, a link fails the sandbox. */
int open_source(const char *source, int flags);

/* Follows links, but neither they nor ".." can lead out of `root`. An empty path is the root. */
int open_in_root(int root, const char *path, int flags);

/*
 * In the same way, opens the deepest directory that exists above an absolute path's last name.
 * `rest` then points to what follows that directory in the path, which starts with a slash.
 */
int open_existing_ancestor(int root, const char *path, const char **rest);

/* If `name` is no link, the result is false and the target is empty. */
bool read_link(int directory, const char *name, char target[PATH_MAX]);
