#include "process/pi_futex.h"

#include "clock.h"
#include "process/slots.h"
#include "requests.h"
#include "signals/signals.h"
#include "trace/trace.h"

#include <linux/futex.h>

/* Nothing wakes a waiter whose owner has died, so it looks this often. */
enum {
    OWNER_CHECK_NANOS = 50 * 1000 * 1000
};

struct attempt {
    guest_ptr word;
    int private_flag;
    bool may_wait;
    clockid_t clock;
    int64_t deadline;
    bool has_waited;
    uint32_t dead_owner;
};

static long take(const struct attempt *attempt, uint32_t seen) {
    uint32_t taken = (uint32_t)current_thread()->tid | (seen & ~FUTEX_TID_MASK);
    if (attempt->has_waited) {
        taken |= FUTEX_WAITERS; /* The unlock has cleared it, and others may still wait. */
    }
    if (seen & FUTEX_TID_MASK) {
        taken |= FUTEX_OWNER_DIED;
    }
    long exchanged = guarded_exchange(attempt->word, seen, taken);
    if (exchanged == 0) {
        return -EAGAIN;
    }
    return exchanged < 0 ? exchanged : 0;
}

static long sleep_while_held(struct attempt *attempt, uint32_t held) {
    int64_t left = attempt->deadline - clock_now(attempt->clock);
    if (left <= 0) {
        return -ETIMEDOUT;
    }
    struct timespec time = timespec_from(left < OWNER_CHECK_NANOS ? left : OWNER_CHECK_NANOS);
    trace_before_waiting();
    long result = host_interruptible(SYS_futex, attempt->word, FUTEX_WAIT | attempt->private_flag,
                                     held, &time);
    attempt->has_waited = true;
    uint32_t owner = held & FUTEX_TID_MASK;
    attempt->dead_owner = result == -ETIMEDOUT && !thread_find((int)owner) ? owner : 0;
    if (was_interrupted(result) && current_thread()->pending) {
        return -ERESTARTNOINTR;
    }
    return result == -EFAULT ? result : -EAGAIN;
}

/* Gives -EAGAIN if it has to be tried again, and -EBUSY if it would have to wait and may not. */
static long try_lock(struct attempt *attempt) {
    uint32_t seen;
    if (copy_in(&seen, attempt->word, sizeof seen) < 0) {
        return -EFAULT;
    }
    uint32_t owner = seen & FUTEX_TID_MASK;
    if (owner == (uint32_t)current_thread()->tid) {
        return -EDEADLK;
    }
    if (!owner || owner == attempt->dead_owner) {
        return take(attempt, seen);
    }
    /* An owner that has unlocked and then ended fails the exchange. */
    bool is_unknown = !attempt->has_waited && process_signal((int)owner, 0) < 0;
    long exchanged = guarded_exchange(attempt->word, seen, seen | FUTEX_WAITERS);
    if (exchanged <= 0) {
        return exchanged < 0 ? exchanged : -EAGAIN;
    }
    if (is_unknown) {
        return -ESRCH;
    }
    return attempt->may_wait ? sleep_while_held(attempt, seen | FUTEX_WAITERS) : -EBUSY;
}

static long lock(guest_ptr word, unsigned operation, guest_ptr timeout) {
    unsigned command = operation & FUTEX_CMD_MASK;
    bool is_monotonic = command == FUTEX_LOCK_PI2 && !(operation & FUTEX_CLOCK_REALTIME);
    struct attempt attempt = {.word = word,
                              .private_flag = (int)operation & FUTEX_PRIVATE_FLAG,
                              .may_wait = command != FUTEX_TRYLOCK_PI,
                              .clock = is_monotonic ? CLOCK_MONOTONIC : CLOCK_REALTIME};
    attempt.deadline = timeout && attempt.may_wait ? read_timespec(timeout) : NO_DEADLINE;
    long result = attempt.deadline < 0 ? attempt.deadline : -EAGAIN;
    while (result == -EAGAIN) {
        result = try_lock(&attempt);
    }
    return result == -EBUSY ? -EAGAIN : result;
}

static long unlock(guest_ptr word, int private_flag) {
    long exchanged = 0;
    while (!exchanged) {
        uint32_t seen;
        if (copy_in(&seen, word, sizeof seen) < 0) {
            return -EFAULT;
        }
        if ((seen & FUTEX_TID_MASK) != (uint32_t)current_thread()->tid) {
            return -EPERM;
        }
        exchanged = guarded_exchange(word, seen, 0);
    }
    if (exchanged < 0) {
        return exchanged;
    }
    host(SYS_futex, word, FUTEX_WAKE | private_flag, 1);
    return 0;
}

bool is_pi_futex_operation(unsigned operation) {
    unsigned command = operation & FUTEX_CMD_MASK;
    return command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2 || command == FUTEX_TRYLOCK_PI ||
           command == FUTEX_UNLOCK_PI || command == FUTEX_WAIT_REQUEUE_PI ||
           command == FUTEX_CMP_REQUEUE_PI;
}

long pi_futex(guest_ptr word, unsigned operation, guest_ptr timeout) {
    unsigned command = operation & FUTEX_CMD_MASK;
    if (command == FUTEX_WAIT_REQUEUE_PI || command == FUTEX_CMP_REQUEUE_PI) {
        return unsupported("FUTEX_WAIT_REQUEUE_PI and FUTEX_CMP_REQUEUE_PI", -ENOSYS);
    }
    if (operation & FUTEX_CLOCK_REALTIME && command != FUTEX_LOCK_PI2) {
        return -ENOSYS;
    }
    if (word % sizeof(uint32_t)) {
        return -EINVAL;
    }
    return command == FUTEX_UNLOCK_PI ? unlock(word, (int)operation & FUTEX_PRIVATE_FLAG)
                                      : lock(word, operation, timeout);
}
