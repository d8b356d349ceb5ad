/* The files that the fs target serves, in a small tmpfs, and the watch on those it must not change.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define WORK_SOURCE "/scratch/work"
#define DATA_SOURCE "/scratch/data"

/* Makes both sources, a hidden directory in each, and a file beside them. */
void file_tree_create(void);

/* Gives a writable directory the contents that each input starts with. */
void file_tree_restore(int directory);

/* Whether all that is read-only, hidden or outside is as it was created. */
bool file_tree_is_untouched(void);

/* Whether the bytes start with the text of the hidden files and the one outside. */
bool file_tree_is_secret(const char *bytes, size_t size);
