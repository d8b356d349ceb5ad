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

/*
 * An overlay with `hide` patterns asks fs about the names that it makes or misses, so that the
 * workload gets the errors and the messages of a host mount. Fs alone keeps hidden files from it.
 *
 * These do nothing on any other mount. The first two are for attempts.
 */

/* 0 if a file of this type may get the name. `open_flags` is -1 for any call but an open. */
long hiding_check_new_name(const struct found *found, mode_t type, int open_flags);

/* 0 if the file at `from` may move to `to`. */
long hiding_check_move(const struct found *from, const struct found *to);

/* After a transaction: an open has found nothing. The user is told if the path is hidden. */
void hiding_note_missing(const struct walk *walk, int open_flags);
