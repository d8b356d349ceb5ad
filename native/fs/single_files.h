/*
 * Lets a file that is mounted by itself follow its name, as when an editor on the host saves it by
 * a rename. The mount in fs's root stays on the old file, and fs must not get the file's folder,
 * which holds files that the policy does not grant.
 *
 * So the file finder opens such a file for fs, by a mount's number. With namespaces, the folders
 * are mounted in a directory that another mount then covers, and only the finder is inside it. A
 * folder is mounted with the restrictions of its file, so a read-only file stays read-only.
 */
#pragma once

#include "fs/backend.h"
#include "lib/mounts/sources.h"

/* For set-up with namespaces, while the host's files are in view. */
void single_files_open_folders(const struct source *sources);

/* For set-up, once the plan's mounts are in the tree and before fs's root is sealed. It starts the
 * finder. */
void single_files_start(const struct mount *mounts);

/* The rest need no lock. */
bool single_file_is_followed(const struct mount *mount);

/* Whether the name may lead to another file than the one that was mounted. */
bool single_file_may_have_changed(const struct mount *mount);

/* Opens the file that has the name now, or returns -errno. */
int single_file_open(const struct mount *mount, int flags);
