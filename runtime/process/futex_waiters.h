/*
 * Only this address space's threads can wait on its private futexes, and each of them passes
 * through the runtime. So a wake that would find nobody needs no host call. Linux skips its own
 * lock in the same way.
 *
 * The counts may be too high, as after a fork or a killed vfork child, which costs only the call.
 */
#pragma once

#include "guest_memory.h"

#include <stdbool.h>

/* Around the host's wait. */
void futex_waiters_add(guest_ptr word);
void futex_waiters_remove(guest_ptr word);

/* Before a host call that may move waiters to this word, where they are not counted. */
void futex_waiters_note_requeue(guest_ptr word);

/* A fence must come between the program's store to its word and this. */
bool futex_may_have_waiters(guest_ptr word);
