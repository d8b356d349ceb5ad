/* The files that the fs target serves, in a small tmpfs, and the watch on those it must not change.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define WORK_SOURCE "/scratch/work"
#define DATA_SOURCE "/scratch/data"
#define CHANGES_STORE "/scratch/changes"
#define SPARE_SOURCE "/scratch/spare" /* holds a file, and the empty folders 0 and 1 */

enum {
    SECRET_SIZE = 32 /* with its NUL */
};

extern const char file_tree_secret[SECRET_SIZE];

/* Makes the sources, a hidden directory in the first two, a file beside them, and the store. */
void file_tree_create(void);

/* Together they give a writable directory the contents that each input starts with. */
void file_tree_empty(int directory);
void file_tree_fill(int directory);

/* Puts the secret text in a new file at the path, or in one inside it. It follows no link. */
void file_tree_plant_secret(int directory, const char *path);

/* From now on the directory counts as read-only. */
void file_tree_guard(int directory);

/* Whether all that is read-only, hidden or outside is as it was created. */
bool file_tree_is_untouched(void);

/* Whether a writable directory holds no set-ID file, and no device but whiteouts if it may. */
bool file_tree_is_harmless(int directory, bool may_have_whiteouts);

/* Whether an upper layer says nothing about the path, nor removes a directory on the way to it. */
bool file_tree_leaves_alone(int upper, const char *path);

/* Whether the bytes start with the text of the hidden files and the one outside. */
bool file_tree_is_secret(const char *bytes, size_t size);
