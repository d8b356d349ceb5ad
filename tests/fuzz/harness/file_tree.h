/* The files that the fs target serves, in a small tmpfs, and the watch on those it must not change.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define WORK_SOURCE "/scratch/work"
#define DATA_SOURCE "/scratch/data"
#define CHANGES_STORE "/scratch/changes"

/* Makes both sources, a hidden directory in each, a file beside them, and a store for changes. */
void file_tree_create(void);

/* Gives a writable directory the contents that each input starts with. */
void file_tree_restore(int directory);

/* Whether all that is read-only, hidden or outside is as it was created. */
bool file_tree_is_untouched(void);

/* Whether a writable directory holds no set-ID file, and no device but whiteouts if it may. */
bool file_tree_is_harmless(int directory, bool may_have_whiteouts);

/* Whether an upper layer says nothing about the path, nor removes a directory on the way to it. */
bool file_tree_leaves_alone(int upper, const char *path);

/* Whether the bytes start with the text of the hidden files and the one outside. */
bool file_tree_is_secret(const char *bytes, size_t size);
