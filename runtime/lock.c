#include "lock.h"

#include "ipc/cpu.h"
#include "process/stopping.h"
#include "requests.h"
#include "tables.h"
#include "thread.h"

#include <linux/futex.h>
#include <time.h>

enum {
    SPINS_BEFORE_SLEEPING = 100,
    OWNER_CHECK_NANOS = 10 * 1000 * 1000,
    CHECKS_BEFORE_WARNING = 500, /* the 5 s that the launcher's message names */
};

static const uint32_t has_waiters = 1U << 31;

static bool owner_is_dead(uint32_t ticket) {
    struct thread_record *owner = thread_record_at(ticket_slot(ticket));
    return atomic_load(&owner->ticket) != ticket || atomic_load(&owner->killed) ||
           process_status(owner->process).state == PROCESS_DEAD;
}

static bool is_shared(const struct lock *lock) {
    return (uintptr_t)lock - (uintptr_t)shared < areas.size;
}

/* Not by a request, because the thread may be in the middle of preparing one. */
static void warn_of_owner(uint32_t ticket) {
    uint32_t owner = thread_record_at(ticket_slot(ticket))->process;
    atomic_store(&shared->core.lock_holder, process_status(owner).pid);
    wake_core();
}

static bool acquire_contended(struct lock *lock, uint32_t ticket) {
    uint32_t checks = 0; /* in a row, each of which found the lock as it was */
    for (int spins = 0;; spins++) {
        uint32_t word = atomic_load(&lock->word);
        bool has_slept = spins > SPINS_BEFORE_SLEEPING;
        if (word == 0 || (spins >= SPINS_BEFORE_SLEEPING && owner_is_dead(word & ~has_waiters))) {
            /* A thread that has slept cannot know whether others still do. */
            uint32_t mine = ticket | (has_slept ? has_waiters : word & has_waiters);
            uint32_t seen = word;
            if (atomic_compare_exchange_strong(&lock->word, &seen, mine)) {
                return word != 0;
            }
        } else if (spins < SPINS_BEFORE_SLEEPING) {
            cpu_relax();
        } else if (atomic_compare_exchange_strong(&lock->word, &word, word | has_waiters)) {
            struct timespec patience = {.tv_nsec = OWNER_CHECK_NANOS};
            long woken = host(SYS_futex, &lock->word, FUTEX_WAIT, word | has_waiters, &patience);
            checks = woken == -ETIMEDOUT ? checks + 1 : 0;
            if (checks == CHECKS_BEFORE_WARNING && is_shared(lock)) {
                warn_of_owner(word & ~has_waiters);
            }
        }
    }
}

/* Only the thread itself writes its count. The lock's own atomic operations order the store. */
static uint32_t count_shared_locks(const struct thread *thread, int change) {
    _Atomic uint32_t *count = &thread_record_at(thread->slot)->shared_locks;
    uint32_t changed = atomic_load_explicit(count, memory_order_relaxed) + (uint32_t)change;
    atomic_store_explicit(count, changed, memory_order_relaxed);
    return changed;
}

bool lock_acquire(struct lock *lock) {
    const struct thread *thread = current_thread();
    for (;;) {
        bool is_first = is_shared(lock) && count_shared_locks(thread, 1) == 1;
        uint32_t unlocked = 0;
        bool inherited = !atomic_compare_exchange_strong(&lock->word, &unlocked, thread->ticket) &&
                         acquire_contended(lock, thread->ticket);
        if (inherited || !is_first || !stop_may_be_coming()) {
            return inherited;
        }
        lock_release(lock);
        stop_wait_until_over();
    }
}

void lock_release(struct lock *lock) {
    if (atomic_exchange(&lock->word, 0) & has_waiters) {
        host(SYS_futex, &lock->word, FUTEX_WAKE, 1);
    }
    if (is_shared(lock)) {
        count_shared_locks(current_thread(), -1);
    }
}
