/*
 * The file finder does what fs's own confinement rules out. It is a fork that shares fs's
 * descriptors and has its filter, and fs can tell it only numbers. It has two jobs:
 *
 * - It opens a file that is mounted by itself under its name on the host, whose folder fs lacks.
 * - It looks into the guest's processes. Landlock keeps fs from that, because it confines fs.
 *
 * The requests return a result or -errno. Any thread may make them.
 */
#pragma once

#include "fs/backend.h"

enum process_file {
    PROCESS_MAPS,
    PROCESS_SMAPS,
    PROCESS_SMAPS_ROLLUP,
    PROCESS_ENVIRONMENT,
    PROCESS_FILE_COUNT,
};

extern const char *const process_file_names[PROCESS_FILE_COUNT];

/* For set-up. The program is the one that guest processes run. */
void finder_prepare(struct file_identity program);

/*
 * Starts it if the plan has a job for it. `paths` may be NULL. It has one element for each of the
 * plan's mounts, NULL or a path from the working directory.
 */
void finder_start(char *const *paths);

/* Opens the regular file that now has that mount's name. It can write only if the mount can. */
int finder_open(size_t mount_index, int flags);

/* Whether a process or thread is the guest's. */
bool finder_knows(uint32_t id);
int finder_open_process_file(uint32_t id, enum process_file file);

/* Reads a process's open `stat`, in which Linux shows the addresses only to a reader like this. */
long finder_read_stat(int fd, struct span into);
