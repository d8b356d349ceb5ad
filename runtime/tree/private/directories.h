/* The names in a private directory. All of this needs the tables' lock, and goes through the
 * journal. */
#pragma once

#include "tree/private/nodes.h"

struct entry *directory_find(const struct node *directory, const char *name, size_t length);

/*
 * Adds the name, also beside an equal one that the change is about to remove. It leaves counts of
 * links and times alone. Returns NULL if there is no room.
 */
struct entry *directory_add(struct node *directory, const char *name, size_t length,
                            struct node *node);
void directory_remove(struct node *directory, struct entry *entry);

/* NULL for a free slot. Slots run up to the directory's `slot_extent`. */
struct entry *directory_entry_in(const struct node *directory, uint32_t slot);

void entry_free(struct entry *entry);
