#include "kvm/lock.h"

#include "kvm/thread.h"

#include <linux/futex.h>

enum {
    HAS_WAITERS = 1
};

struct lock memory_lock;

/* The word is zero, or has its owner above the lowest bit. */
static uint32_t owned_by(uint32_t thread_index) {
    return (thread_index + 1) << 1;
}

/* The exchange that takes it pairs with the one that frees it. */
struct lock *lock_acquire(struct lock *lock) {
    uint32_t mine = owned_by(current_thread()->vcpu.index);
    for (uint32_t seen = 0; !atomic_compare_exchange_strong(&lock->word, &seen, mine); seen = 0) {
        if (atomic_compare_exchange_strong(&lock->word, &seen, seen | HAS_WAITERS)) {
            host(SYS_futex, &lock->word, FUTEX_WAIT_PRIVATE, seen | HAS_WAITERS);
            mine |= HAS_WAITERS; /* Others may be asleep too. */
        }
    }
    return lock;
}

void lock_release(struct lock *const *held) {
    if (atomic_exchange(&(*held)->word, 0) & HAS_WAITERS) {
        host(SYS_futex, &(*held)->word, FUTEX_WAKE_PRIVATE, 1);
    }
}

void lock_release_for(struct lock *lock, uint32_t thread_index) {
    if ((atomic_load(&lock->word) & ~(uint32_t)HAS_WAITERS) == owned_by(thread_index)) {
        lock_release(&lock);
    }
}
