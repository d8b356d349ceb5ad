/*
 * Makes room in the tree. The kernel mounts only on what exists, and no read-only source may be
 * changed. Such a directory is therefore replaced by a scaffold in which each of its entries is
 * mounted. For set-up only; `origin` is for the message with which an error fails the sandbox.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Returns the directory, open. */
int directory_ensure(const char *path, const char *origin);

/* Each of these three stores the path without links. The first closes the tree. */
void put_tree(const char *path, int tree, const char *origin, char location[PATH_MAX]);
void put_link(const char *path, const char *target, const char *origin, char location[PATH_MAX]);
void hide(const char *path, const char *origin, char location[PATH_MAX]);

/* Lays an empty directory or file, which nobody may read, over an open one. */
void cover(int target);
