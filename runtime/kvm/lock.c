#include "kvm/lock.h"

#include "kvm/thread.h"

#include <linux/futex.h>

enum {
    HAS_WAITERS = 1,
    OWNER_CHECK_NANOS = 100 * 1000 * 1000,
};

struct lock memory_lock;

/* The word is zero, or has its owner above the lowest bit. */
static uint32_t owned_by(uint32_t thread_index) {
    return (thread_index + 1) << 1;
}

/* A process that borrows the memory can be killed on its own. A block is reused only under the
 * lock. */
static void release_for_the_dead(struct lock *lock) {
    for (const struct thread *thread = all_threads; thread; thread = thread->next) {
        if (!thread->in_use) {
            lock_release_for(lock, thread->vcpu.index);
        }
    }
}

/* The exchange that takes it pairs with the one that frees it. */
struct lock *lock_acquire(struct lock *lock) {
    uint32_t mine = owned_by(current_thread()->vcpu.index);
    for (uint32_t seen = 0; !atomic_compare_exchange_strong(&lock->word, &seen, mine); seen = 0) {
        if (atomic_compare_exchange_strong(&lock->word, &seen, seen | HAS_WAITERS)) {
            struct timespec patience = {.tv_nsec = OWNER_CHECK_NANOS};
            if (host(SYS_futex, &lock->word, FUTEX_WAIT_PRIVATE, seen | HAS_WAITERS, &patience) ==
                -ETIMEDOUT) {
                release_for_the_dead(lock);
            }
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
    uint32_t seen = atomic_load(&lock->word);
    while ((seen & ~(uint32_t)HAS_WAITERS) == owned_by(thread_index)) {
        if (atomic_compare_exchange_strong(&lock->word, &seen, 0)) {
            host(SYS_futex, &lock->word, FUTEX_WAKE_PRIVATE, 1);
            return;
        }
    }
}
