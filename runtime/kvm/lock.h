/* A lock between the monitor's threads. It names its owner. */
#pragma once

#include <stdint.h>

struct lock {
    _Atomic uint32_t word;
};

/* Guards what threads share: regions, page tables, thread blocks, actions and descriptors. */
extern struct lock memory_lock;

/* Returns its argument, for the cleanup attribute. */
struct lock *lock_acquire(struct lock *lock);
void lock_release(struct lock *const *held);

/* Until the end of the block. */
#define HOLD(which)                                                                                \
    __attribute__((cleanup(lock_release), unused)) struct lock *const held = lock_acquire(&(which))

/* For a process that borrowed the memory, and may have been killed while it held the lock. */
void lock_release_for(struct lock *lock, uint32_t thread_index);
