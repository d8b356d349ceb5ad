#include "process/futex_vectors.h"

#include "clock.h"
#include "trace/trace.h"

#include <linux/futex.h>

enum {
    KEY_IS_PRIVATE = 1
};

static uint64_t key_of(guest_ptr word, bool is_private) {
    return word | (is_private ? KEY_IS_PRIVATE : 0);
}

/* The entry of a waiter that was killed is free once its thread's slot is. */
static bool is_in_use(const struct futex_vector *vector) {
    return vector->ticket &&
           thread_record_at(ticket_slot(vector->ticket))->ticket == vector->ticket;
}

static void shrink_extent(void) {
    uint32_t extent = tables()->futex_vector_extent;
    while (extent > 0 && !is_in_use(&tables()->futex_vectors[extent - 1])) {
        extent--;
    }
    atomic_store(&tables()->futex_vector_extent, extent);
}

static struct futex_vector *enlist(const struct futex_word *words, uint32_t count) {
    uint32_t index = 0;
    while (index < MAX_FUTEX_VECTORS && is_in_use(&tables()->futex_vectors[index])) {
        index++;
    }
    if (index == MAX_FUTEX_VECTORS) {
        return NULL;
    }
    struct futex_vector *vector = &tables()->futex_vectors[index];
    vector->woken = 0;
    vector->count = count;
    for (uint32_t i = 0; i < count; i++) {
        vector->keys[i] = key_of(words[i].address, words[i].flags & FUTEX_PRIVATE_FLAG);
    }
    vector->ticket = current_thread()->ticket;
    if (index >= tables()->futex_vector_extent) {
        atomic_store(&tables()->futex_vector_extent, index + 1);
    }
    return vector;
}

/* The fence pairs with that of a wake, in sys_futex. */
static long compare(const struct futex_word *words, uint32_t count) {
    atomic_thread_fence(memory_order_seq_cst);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t value;
        if (copy_in(&value, words[i].address, sizeof value) < 0) {
            return -EFAULT;
        }
        if (value != words[i].value) {
            return -EAGAIN;
        }
    }
    return 0;
}

static long sleep_until_woken(struct futex_vector *vector, clockid_t clock, int64_t deadline) {
    int operation = FUTEX_WAIT_BITSET | (clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
    struct timespec time = timespec_from(deadline);
    trace_before_waiting();
    while (!atomic_load(&vector->woken)) {
        long result =
            host_interruptible(SYS_futex, &vector->woken, operation, 0,
                               deadline == NO_DEADLINE ? NULL : &time, 0, FUTEX_BITSET_MATCH_ANY);
        if (result == -ETIMEDOUT || was_interrupted(result)) {
            return restartable(result);
        }
    }
    return 0;
}

long futex_vectors_wait(const struct futex_word *words, uint32_t count, clockid_t clock,
                        int64_t deadline) {
    tables_lock();
    struct futex_vector *vector = enlist(words, count);
    tables_unlock();
    if (!vector) {
        return -ENOMEM;
    }
    long result = compare(words, count);
    result = result < 0 ? result : sleep_until_woken(vector, clock, deadline);
    tables_lock();
    uint32_t woken = vector->woken;
    vector->ticket = 0;
    shrink_extent();
    tables_unlock();
    return woken ? (long)woken - 1 : result;
}

/* One more than the index of the very word, or 0. */
static uint32_t find_same(const struct futex_vector *vector, uint64_t key) {
    if (thread_record_at(ticket_slot(vector->ticket))->process != current_process()->slot) {
        return 0;
    }
    for (uint32_t i = 0; i < vector->count; i++) {
        if (vector->keys[i] == key) {
            return i + 1;
        }
    }
    return 0;
}

/* The same for a shared word that may be it. One at the same address, as after fork, comes first.
 */
static uint32_t find_alike(const struct futex_vector *vector, uint64_t key) {
    uint32_t found = 0;
    for (uint32_t i = 0; !(key & KEY_IS_PRIVATE) && i < vector->count; i++) {
        if (vector->keys[i] == key ||
            (!found && vector->keys[i] % PAGE_BYTES == key % PAGE_BYTES)) {
            found = i + 1;
        }
    }
    return found;
}

long futex_vectors_wake(guest_ptr word, bool is_private, long most) {
    uint64_t key = key_of(word, is_private);
    long certain = 0;
    size_t all = 0;
    tables_lock();
    shrink_extent();
    for (uint32_t i = 0; i < tables()->futex_vector_extent && certain < most; i++) {
        struct futex_vector *vector = &tables()->futex_vectors[i];
        if (!is_in_use(vector) || vector->woken) {
            continue;
        }
        uint32_t same = find_same(vector, key);
        uint32_t found = same ? same : find_alike(vector, key);
        if (found) {
            atomic_store(&vector->woken, found);
            host(SYS_futex, &vector->woken, FUTEX_WAKE, 1);
            certain += same != 0;
            all++;
        }
    }
    tables_unlock();
    return (long)smaller(all, (size_t)most);
}
