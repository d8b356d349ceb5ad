/* Futexes. The newer calls are spelt as the old one, which is the only one that the filter has. */
#include "requests.h"

#include "clock.h"
#include "guest_rules.h"
#include "process/futex_waiters.h"
#include "trace/trace.h"

#include <linux/futex.h>
#include <time.h>

enum {
    WORD_OF_32_BITS = 2,
    WORD_IS_PRIVATE = FUTEX_PRIVATE_FLAG,
};

/* In the layout of struct futex_waitv. */
struct futex_word {
    uint64_t value;
    guest_ptr address;
    uint32_t flags;
    uint32_t reserved;
};

static bool ended_without_handler(long result) {
    return result == -EINTR && !current_thread()->pending;
}

/*
 * After a stop the kernel would resume a timed wait with restart_syscall. The filter answers that
 * with EINTR, so the wait is resumed here, until its first deadline.
 */
static long wait_with_timeout(guest_ptr word, unsigned operation, long value, guest_ptr timeout,
                              long bits) {
    bool is_relative = (operation & FUTEX_CMD_MASK) == FUTEX_WAIT;
    int64_t start = is_relative ? clock_now(CLOCK_MONOTONIC) : 0;
    long result = host_interruptible(SYS_futex, word, operation, value, timeout, 0, bits);
    if (!ended_without_handler(result)) {
        return result;
    }
    int64_t nanos = read_timespec(timeout);
    if (nanos < 0) {
        return nanos;
    }
    struct timespec deadline =
        timespec_from(nanos < NO_DEADLINE - start ? start + nanos : NO_DEADLINE);
    operation = (operation & ~FUTEX_CMD_MASK) | FUTEX_WAIT_BITSET;
    bits = is_relative ? FUTEX_BITSET_MATCH_ANY : bits;
    do {
        result = host_interruptible(SYS_futex, word, operation, value, &deadline, 0, bits);
    } while (ended_without_handler(result));
    return was_interrupted(result) ? -EINTR : result;
}

/* No call of the program's is ever left for this one to resume. */
long sys_restart_syscall(void) {
    return -EINTR;
}

static long wait_on_word(guest_ptr word, unsigned operation, long value, guest_ptr timeout,
                         long bits) {
    trace_before_waiting();
    futex_waiters_add(word);
    long result =
        timeout ? wait_with_timeout(word, operation, value, timeout, bits)
                : restartable(host_interruptible(SYS_futex, word, operation, value, 0, 0, bits));
    futex_waiters_remove(word);
    return result;
}

/* The kernel says what is wrong with any other word. */
static bool is_valid_private_word(guest_ptr word) {
    const guest_ptr end_of_addresses = (1ULL << 47) - PAGE_BYTES;
    return word % sizeof(uint32_t) == 0 && word < end_of_addresses;
}

long sys_futex(guest_ptr word, unsigned operation, long value, guest_ptr timeout, guest_ptr second,
               long bits) {
    if (operation == FUTEX_WAKE_PRIVATE && is_valid_private_word(word) &&
        !futex_may_have_waiters(word)) {
        return 0;
    }
    unsigned command = operation & FUTEX_CMD_MASK;
    if (!filter_allows_futex_argument1(operation)) {
        /* The C library tests for priority inheritance by unlocking, and then does without. */
        bool locks =
            command == FUTEX_LOCK_PI || command == FUTEX_TRYLOCK_PI || command == FUTEX_LOCK_PI2;
        return locks ? unsupported("priority inheritance", -ENOSYS) : -ENOSYS;
    }
    if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) {
        return wait_on_word(word, operation, value, timeout, bits);
    }
    if (command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE) {
        futex_waiters_note_requeue(second);
    }
    return host(SYS_futex, word, operation, value, timeout, second, bits);
}

static bool is_plain_word(unsigned flags) {
    return (flags & ~WORD_IS_PRIVATE) == WORD_OF_32_BITS;
}

long sys_futex_wake(guest_ptr word, uint64_t mask, int count, unsigned flags) {
    if (!is_plain_word(flags) || mask >> 32) {
        return -EINVAL;
    }
    /* The old call takes 0 to mean 1. */
    return count == 0 && mask ? 0
                              : sys_futex(word, FUTEX_WAKE_BITSET | (flags & WORD_IS_PRIVATE),
                                          count, 0, 0, (long)mask);
}

long sys_futex_wait(guest_ptr word, uint64_t value, uint64_t mask, unsigned flags,
                    guest_ptr timeout, clockid_t clock) {
    if (!is_plain_word(flags) || (value | mask) >> 32 ||
        (timeout && clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME)) {
        return -EINVAL;
    }
    unsigned modifiers =
        (flags & WORD_IS_PRIVATE) | (timeout && clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0);
    return restartable(
        sys_futex(word, FUTEX_WAIT_BITSET | modifiers, (long)value, timeout, 0, (long)mask));
}

long sys_futex_requeue(guest_ptr address, unsigned flags, int wake_count, int move_count) {
    struct futex_word words[2];
    if (flags || !address) {
        return -EINVAL;
    }
    if (copy_in(words, address, sizeof words) < 0) {
        return -EFAULT;
    }
    if (!is_plain_word(words[0].flags) || words[0].flags != words[1].flags ||
        words[0].value >> 32 || words[0].reserved || words[1].reserved) {
        return -EINVAL;
    }
    return sys_futex(words[0].address, FUTEX_CMP_REQUEUE | (words[0].flags & WORD_IS_PRIVATE),
                     wake_count, (guest_ptr)move_count, words[1].address, (long)words[0].value);
}
