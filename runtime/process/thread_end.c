/*
 * The filter has no set_tid_address, so the runtime wakes whoever joins a thread. That comes before
 * the kernel would walk the thread's robust list, which must be done by then, so the runtime walks
 * it too. The kernel still does so for a thread that ends with its process.
 */
#include "process/thread_end.h"

#include "signals/signals.h"

#include <linux/futex.h>

enum {
    PRIORITY_INHERITANCE_BIT = 1
};

/* In the layout of struct robust_list_head. */
struct list_head {
    guest_ptr first;
    uint64_t word_offset;
    guest_ptr pending;
};

static void wake_one(guest_ptr word) {
    host(SYS_futex, word, FUTEX_WAKE, 1);
}

/* Returns false for a word that cannot be used, which ends the walk. */
static bool mark_owner_dead(guest_ptr word, bool is_pending) {
    uint32_t seen;
    long exchanged = 0;
    while (!exchanged) {
        if (word % sizeof seen || copy_in(&seen, word, sizeof seen) < 0) {
            return false;
        }
        uint32_t owner = seen & FUTEX_TID_MASK;
        if (is_pending && !owner) {
            wake_one(word); /* It has unlocked, and may still owe the wake-up. */
        }
        if (owner != (uint32_t)current_thread()->tid) {
            return true;
        }
        exchanged = guarded_exchange(word, seen, (seen & FUTEX_WAITERS) | FUTEX_OWNER_DIED);
    }
    if (exchanged > 0 && seen & FUTEX_WAITERS) {
        wake_one(word);
    }
    return exchanged > 0;
}

static void walk(guest_ptr list) {
    const guest_ptr address_bits = ~(guest_ptr)PRIORITY_INHERITANCE_BIT;
    struct list_head head;
    if (copy_in(&head, list, sizeof head) < 0) {
        return;
    }
    guest_ptr pending = head.pending & address_bits;
    guest_ptr entry = head.first & address_bits;
    for (int count = 0; entry != list && count < ROBUST_LIST_LIMIT; count++) {
        guest_ptr next = 0;
        bool has_next = copy_in(&next, entry, sizeof next) == 0;
        if ((entry != pending && !mark_owner_dead(entry + head.word_offset, false)) || !has_next) {
            return;
        }
        entry = next & address_bits;
    }
    if (pending) {
        mark_owner_dead(pending + head.word_offset, true);
    }
}

static void release_robust_list(void) {
    guest_ptr list = current_thread()->robust_list;
    if (list) {
        walk(list);
        host(SYS_set_robust_list, NULL, sizeof(struct list_head));
    }
}

void thread_wake_joiner(const struct thread *thread) {
    if (thread->clear_tid) {
        guarded_store(thread->clear_tid, 0);
        wake_one(thread->clear_tid);
    }
}

long thread_begin_end(void) {
    return runs_in_vm ? signals_block_all() : signals_block_programs();
}

void thread_complete_end(void) {
    const struct thread *thread = current_thread();
    if (runs_in_vm) {
        /* The monitor has the call. With it the vCPU is free before the joiner wants another. */
        host(SYS_set_tid_address, thread->clear_tid);
        return;
    }
    release_robust_list();
    thread_wake_joiner(thread);
    signals_block_at_end();
}
