/*
 * Makes a change to private files all or nothing, though its process may be killed at any
 * instruction. Each store first saves what it overwrites. Whoever takes the tables' lock over from
 * a dead owner puts that back. A block that a change has just taken from the heap may be filled
 * without the journal.
 */
#pragma once

#include "tables.h"

static inline struct private_files *private_files(void) {
    return &tables()->private_files;
}

/* The field has at most eight bytes, and lies in shared memory. */
void journal_save(const void *field, size_t size);

#define JOURNAL_SET(field, value)                                                                  \
    do {                                                                                           \
        __typeof__(field) new_value_ = (value);                                                    \
        journal_save(&(field), sizeof(field));                                                     \
        (field) = new_value_;                                                                      \
    } while (0)

void journal_commit(void);
void journal_undo(void);
