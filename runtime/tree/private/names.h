/* Adding, removing and moving the names of private files: the private layer's functions for that.
 */
#pragma once

#include "tree/private/lookup.h"

long private_make(struct walk *walk, mode_t mode, const struct path *link_target);
long private_remove(struct walk *walk, bool directory);
long private_rename(struct walk *from, struct walk *to, unsigned flags);
long private_link(struct walk *existing, struct walk *added);

/* For an attempt that has found nothing. The first gives 0 if a file may be made there. */
long names_check_creation(const struct found *found);

/* Makes the file in memory, and fills `found` in. The attempt goes on with mirror_make. */
long names_create(struct found *found, mode_t mode);

/* Ends an attempt that has added the name. */
void names_note_added(const struct found *found);
