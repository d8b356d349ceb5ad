/* A lock that survives its owner: the word names the thread, and a waiter takes over from the dead.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct lock {
    _Atomic uint32_t word; /* 0, or a thread's ticket and whether anyone waits */
};

/* Returns true if the last owner died holding it. Signals do not interrupt the wait. */
bool lock_acquire(struct lock *lock);
void lock_release(struct lock *lock);
