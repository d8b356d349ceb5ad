#include "process/futex_waiters.h"

#include <stdatomic.h>

enum {
    BUCKET_BITS = 5,
    HAS_HAD_REQUEUE = 1, /* It is never cleared. */
    ONE_WAITER = 2,
};

static _Atomic uint32_t buckets[1 << BUCKET_BITS];

static _Atomic uint32_t *bucket_of(guest_ptr word) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    return &buckets[word * golden_ratio >> (64 - BUCKET_BITS)];
}

/* The kernel reads the program's word after this. */
void futex_waiters_add(guest_ptr word) {
    atomic_fetch_add(bucket_of(word), ONE_WAITER);
}

void futex_waiters_remove(guest_ptr word) {
    atomic_fetch_sub(bucket_of(word), ONE_WAITER);
}

void futex_waiters_note_requeue(guest_ptr word) {
    atomic_fetch_or(bucket_of(word), HAS_HAD_REQUEUE);
}

bool futex_may_have_waiters(guest_ptr word) {
    return atomic_load(bucket_of(word)) != 0;
}
