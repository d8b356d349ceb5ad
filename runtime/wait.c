#include "wait.h"

#include "process/interruption.h"
#include "requests.h"
#include "tables.h"
#include "thread.h"
#include "trace/trace.h"

#include <linux/futex.h>

/* The housekeeper wakes others whenever it is woken, so it shares its bucket with nobody. */
uint32_t wait_bucket_of(uint32_t slot) {
    return slot % WAIT_BUCKETS == HOUSEKEEPER_SLOT && slot != HOUSEKEEPER_SLOT
               ? 0
               : slot % WAIT_BUCKETS;
}

static uint32_t own_bucket(void) {
    return wait_bucket_of(current_thread()->slot);
}

struct wait wait_begin(void) {
    return (struct wait){atomic_load(&shared->buckets[own_bucket()].word) & ~1U};
}

void wait_on(uint32_t endpoint) {
    set_bit(endpoint_at(endpoint)->sleepers, own_bucket());
}

static long futex_wait(_Atomic uint32_t *word, uint32_t value, int flags, int64_t deadline) {
    trace_before_waiting();
    struct timespec time = timespec_from(deadline);
    long result =
        host_interruptible(SYS_futex, word, FUTEX_WAIT_BITSET | flags, value,
                           deadline == NO_DEADLINE ? NULL : &time, 0, FUTEX_BITSET_MATCH_ANY);
    if (was_interrupted(result) && current_thread()->pending) {
        return -EINTR;
    }
    return result == -ETIMEDOUT ? result : 0;
}

long wait_sleep(struct wait wait, int64_t deadline) {
    _Atomic uint32_t *word = &shared->buckets[own_bucket()].word;
    if (current_thread()->pending) {
        return -EINTR;
    }
    if ((atomic_fetch_or(word, 1) & ~1U) != wait.count) {
        return deadline != NO_DEADLINE && time_until(deadline) == 0 ? -ETIMEDOUT : 0;
    }
    return futex_wait(word, wait.count | 1, 0, deadline);
}

long sleep_until(clockid_t clock, int64_t deadline) {
    _Atomic uint32_t never = 0;
    int flags = FUTEX_PRIVATE_FLAG | (clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
    long result;
    do {
        result = futex_wait(&never, 0, flags, deadline);
    } while (result == 0);
    return result;
}

long retry_when_raised(uint32_t endpoint, int64_t timeout, long (*attempt)(void *), void *context) {
    int64_t deadline = deadline_of_call(timeout ? timeout : NO_DEADLINE);
    for (;;) {
        struct wait wait = wait_begin();
        wait_on(endpoint);
        long result = attempt(context);
        if (result != -EAGAIN) {
            return result;
        }
        long slept = wait_sleep(wait, deadline);
        /* What arrived along with a signal or a timeout comes first, as in Linux. */
        result = attempt(context);
        if (result != -EAGAIN || slept == -ETIMEDOUT) {
            return result;
        }
        if (slept == -EINTR) {
            return timeout ? -EINTR : -ERESTARTSYS;
        }
    }
}

void nap(long nanos) {
    uint32_t never = 0;
    host(SYS_futex, &never, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){.tv_nsec = nanos});
}

void wake_everyone(void) {
    for (uint32_t i = 0; i < smaller(WAIT_BUCKETS, tables()->thread_pool.extent); i++) {
        atomic_fetch_add(&shared->buckets[i].word, 2);
        ipc_wake_futex(&shared->buckets[i].word);
        if (atomic_load(&shared->buckets[i].host_sleepers)) {
            ipc_ring_bell(i % BELL_COUNT);
        }
    }
    atomic_store(&shared->net.ports_changed, 1);
    ipc_wake_net();
    wake_core();
}
