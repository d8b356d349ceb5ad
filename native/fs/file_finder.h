/* The file finder's process: see single_files.h. */
#pragma once

#include <stddef.h>

/*
 * For set-up. The finder keeps the caller's working directory. `paths` lead from there, one for
 * each of the plan's mounts, and are NULL for those that it is not to find.
 */
void finder_start(char *const *paths);

/* An O_PATH descriptor for a regular file, or -errno. It needs no lock. */
int finder_ask(size_t mount_index);
