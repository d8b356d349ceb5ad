/*
 * The staging root is a tmpfs that is init's root while it builds the workload's files under
 * "/tree". It also holds the views, and the scaffolds, which are directories that only lead to
 * mounts. At the end it becomes read-only and "/tree" is laid over it, so that no path leads to it
 * any more.
 *
 * All of this is for set-up, and fails the sandbox on error.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

#define STAGING_TREE "/tree"
#define STAGING_NETWORK "network" /* under a manager: the workload's network namespace */

/* Leaves the host's files behind, and returns the new root. A copy of `procfs` stays at /proc. */
int staging_enter(int procfs, bool keeps_network);
bool is_in_staging_root(const struct stat *status);

/* A recursive copy of what is at `name`, which is not followed and may be empty. */
int tree_copy(int directory, const char *name);

int scaffold_make(mode_t mode);

/* A file that is also at `name` in the staging root, if that is not NULL. */
int file_make(const char *name, mode_t mode, const char *content, size_t size);

/* Attaches a tree at a new name, and closes it. Returns that path, which lasts until the next. */
const char *staging_attach(int tree);

/* The kernel refuses to rename or remove a directory that is a mount point anywhere in sight. */
void directory_pin(int directory);

/* The root of the workload's tree. A later mount may cover it, so nobody keeps it. */
int tree_open_root(void);

/* A path of the tree, with links followed inside it. Returns -1 with errno if it cannot. */
int tree_open(const char *path, int flags);

/* Where an open file is in the tree. */
void tree_locate_file(int fd, char path[PATH_MAX]);

void staging_leave(void);
