/*
 * The staging root is a tmpfs that is core's root while it builds the workload's tree under
 * "/tree". It holds the views, and the scaffolds: directories that only lead to mounts. At the end
 * it becomes read-only and the tree is laid over it, so that no path leads there any more.
 *
 * All of this is for set-up, and fails the sandbox on error. A "tree" is a detached mount.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#define STAGING_TREE "/tree"
#define STAGING_NETWORK "network" /* under a manager: the workload's network namespace */

/* Leaves the host's files behind. A copy of `procfs` stays at /proc. Returns the staging root. */
int staging_enter(int procfs);
bool is_in_staging_root(const struct stat *status);

/* A recursive copy of what is at `name`, which is not followed and may be empty. */
int tree_copy(int directory, const char *name);

int scaffold_make(mode_t mode);

/* A file that is also at `name` in the staging root, if that is not NULL. */
int file_make(const char *name, mode_t mode, const char *content, size_t size);

/* Makes an empty directory or file. Returns -1 with errno if it cannot. */
int entry_make(int directory, const char *name, bool is_directory);

/* Attaches a tree at a new name in the staging root, and closes it. Returns that place, which lasts
 * a call.
 */
const char *staging_attach(int tree);

/* The kernel refuses to rename or remove a directory that is a mount point anywhere in sight. */
void directory_pin(int directory);

/* A path of the tree, with links followed inside it. Returns -1 with errno if it cannot. */
int tree_open(const char *path, int flags);

/* Where an open file is in the tree. */
void tree_locate_file(int fd, char path[PATH_MAX]);

void staging_leave(void);
