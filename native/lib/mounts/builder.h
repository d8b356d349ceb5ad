/*
 * Makes mounts, and builds a root out of them. Each mount starts detached, as a descriptor that no
 * path leads to, which is called a tree here. It is restricted first and attached afterwards.
 *
 * All of this is for set-up, and fails the sandbox on error unless it says otherwise.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `options` holds keys and values in turn, and ends with NULL. Attributes are MOUNT_ATTR_ bits. */
int make_file_system(const char *type, const char *const *options, unsigned attributes);

/* A size of 0 is the kernel's default. */
int make_tmpfs(const char *mode, uint64_t size);

/* It shows the caller's PID namespace. A `subset` of NULL is all of a procfs. */
int make_procfs(const char *subset, unsigned attributes);
int try_procfs(const char *subset, unsigned attributes); /* or -1 */

/* Copies the mounts at and below `name`, which may be empty and is not followed. Or returns -1. */
int copy_mounts(int directory, const char *name);

/* The first adds attributes to every mount of a tree, and the second changes only its top. */
void restrict_mounts(int tree, unsigned attributes);
void make_mount_read_only(int tree);

/* Makes an empty directory or file. Returns -1 with errno if it cannot. */
int make_mount_point(int directory, const char *name, bool is_directory);

void attach_mount(int tree, int directory, const char *path);

/* Makes the mount point as well, and closes the tree. */
void attach_at_new_name(int tree, int directory, const char *name);

/* For a new mount namespace: from now on no mount spreads between it and the host's. */
void make_mounts_private(void);
int try_private_mounts(void); /* or -1 */

/* Makes a tree the root of this mount namespace, and drops all that was there. */
void enter_root(int tree);

struct root_entry {
    const char *name; /* in the root, or in one directory of it */
    int tree;         /* -1 leaves the entry out */
};

/* Enters a read-only root that holds these trees and nothing else, and closes them. */
void enter_root_with(const struct root_entry *entries, size_t count);
