/*
 * Waits on several futexes at once. The host's call takes one word, so such a waiter lists its
 * words in the shared tables and sleeps on a word of its own, and each wake looks at those lists.
 *
 * A shared word has other addresses in other mappings. So a wake of one reaches every waiter whose
 * shared word has the same place in its page, and the others take that for a spurious wake-up.
 */
#pragma once

#include "clock.h"
#include "tables.h"
#include "thread.h"

/* In the layout of struct futex_waitv. */
struct futex_word {
    uint64_t value;
    guest_ptr address;
    uint32_t flags;
    uint32_t reserved;
};

/* The arguments have been checked. Returns the index of the word that was woken. */
long futex_vectors_wait(const struct futex_word *words, uint32_t count, clockid_t clock,
                        int64_t deadline);

/* Wakes waiters until `most` of them are known to have waited for this word. Returns how many. */
long futex_vectors_wake(guest_ptr word, bool is_private, long most);

/* A fence must come between the program's store to its word and this. */
static inline bool futex_vectors_are_in_use(void) {
    return atomic_load(&tables()->futex_vector_extent) != 0;
}
