/* Finds the private file at a walk's end, within an attempt. */
#pragma once

#include "tree/private/transaction.h"
#include "tree/walk.h"

struct found {
    struct node *directory; /* NULL if the path has no name in it, as for a mount's root */
    const char *name;
    size_t length;
    struct entry *entry;
    struct node *node; /* NULL if nothing has the name */
};

/* Fails if there is no such file. */
long lookup_existing(struct walk *walk, struct found *found);

/* For a change to the last name. It need not exist, but its directory has all its names. */
long lookup_for_change(struct walk *walk, struct found *found);

static inline uint32_t found_name(const struct walk *walk, const struct found *found) {
    if (found->entry) {
        return heap_place(found->entry);
    }
    return walk->start ? open_file_of(walk->start)->name : 0;
}
