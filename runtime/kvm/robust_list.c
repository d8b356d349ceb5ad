/*
 * Robust mutexes of a thread that exits. The kernel would follow the list's pointers anywhere, into
 * the monitor too, so it is never told of one.
 */
#include "kvm/tasks.h"

#include <linux/futex.h>

enum {
    PRIORITY_INHERITANCE_BIT = 1
};

struct list_head {
    guest_ptr first;
    uint64_t word_offset;
    guest_ptr pending;
};

long robust_list_set(const struct guest_call *call) {
    if (call->arguments[1] != sizeof(struct list_head)) {
        return -EINVAL;
    }
    current_thread()->robust_list = call->arguments[0];
    return 0;
}

static void mark_owner_dead(guest_ptr address, uint32_t tid) {
    if (address % sizeof(uint32_t) || !guest_can_touch(address, sizeof(uint32_t), true)) {
        return;
    }
    _Atomic uint32_t *word = (_Atomic uint32_t *)address;
    uint32_t seen = atomic_load(word);
    while ((seen & FUTEX_TID_MASK) == tid &&
           !atomic_compare_exchange_weak(word, &seen, (seen & FUTEX_WAITERS) | FUTEX_OWNER_DIED)) {
    }
    host(SYS_futex, word, FUTEX_WAKE, 1);
}

void robust_list_release(const struct thread *thread) {
    struct list_head head;
    if (!thread->robust_list || guest_read(&head, thread->robust_list, sizeof head) < 0) {
        return;
    }
    guest_ptr entry = head.first & ~(guest_ptr)PRIORITY_INHERITANCE_BIT;
    for (int count = 0; entry != thread->robust_list && count < ROBUST_LIST_LIMIT; count++) {
        guest_ptr next;
        if (guest_read(&next, entry, sizeof next) < 0) {
            break;
        }
        mark_owner_dead(entry + head.word_offset, (uint32_t)thread->tid);
        entry = next & ~(guest_ptr)PRIORITY_INHERITANCE_BIT;
    }
    if (head.pending) {
        mark_owner_dead(head.pending + head.word_offset, (uint32_t)thread->tid);
    }
}
