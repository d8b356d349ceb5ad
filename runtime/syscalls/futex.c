/* Futexes. The newer calls are spelt as the old one, which is the only one that the filter has. */
#include "requests.h"

#include "clock.h"
#include "guest_rules.h"
#include "process/futex_vectors.h"
#include "process/futex_waiters.h"
#include "process/interruption.h"
#include "process/pi_futex.h"
#include "trace/trace.h"

#include <linux/futex.h>
#include <time.h>

enum {
    WORD_OF_32_BITS = 2,
    WORD_IS_PRIVATE = FUTEX_PRIVATE_FLAG,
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
    int64_t nanos = read_timespec(timeout);
    if (nanos < 0) {
        return nanos;
    }
    if (operation & FUTEX_CLOCK_REALTIME && (operation & FUTEX_CMD_MASK) == FUTEX_WAIT) {
        return -ENOSYS;
    }
    if ((operation & FUTEX_CMD_MASK) == FUTEX_WAIT) {
        nanos = deadline_of_call(nanos);
        operation = (operation & ~FUTEX_CMD_MASK) | FUTEX_WAIT_BITSET;
        bits = FUTEX_BITSET_MATCH_ANY;
    }
    struct timespec deadline = timespec_from(nanos);
    long result;
    do {
        result = host_interruptible(SYS_futex, word, operation, value, &deadline, 0, bits);
    } while (ended_without_handler(result));
    return result;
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

static long wake_in_host(guest_ptr word, unsigned operation, long value, guest_ptr count,
                         guest_ptr second, long bits) {
    unsigned command = operation & FUTEX_CMD_MASK;
    if (operation == FUTEX_WAKE_PRIVATE && is_valid_private_word(word) &&
        !futex_may_have_waiters(word)) {
        return 0;
    }
    if (command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE) {
        futex_waiters_note_requeue(second);
    }
    return host(SYS_futex, word, operation, value, count, second, bits);
}

/* One of these waiters cannot be moved to another word, so a requeue wakes it. */
static long wake_vectors(guest_ptr word, unsigned operation, long left, int second_count,
                         guest_ptr second) {
    unsigned command = operation & FUTEX_CMD_MASK;
    bool is_private = operation & FUTEX_PRIVATE_FLAG;
    if (command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE) {
        left += second_count;
    }
    long woken = left > 0 ? futex_vectors_wake(word, is_private, left) : 0;
    if (command == FUTEX_WAKE_OP && second_count > 0) {
        woken += futex_vectors_wake(second, is_private, second_count);
    }
    return woken;
}

long sys_futex(guest_ptr word, unsigned operation, long value, guest_ptr timeout, guest_ptr second,
               long bits) {
    unsigned command = operation & FUTEX_CMD_MASK;
    if (!filter_allows_futex_argument1(operation)) {
        return is_pi_futex_operation(operation) ? pi_futex(word, operation, timeout) : -ENOSYS;
    }
    if (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) {
        return wait_on_word(word, operation, value, timeout, bits);
    }
    /* This puts the program's store to its word before the looks for waiters, who do the reverse.
     */
    atomic_thread_fence(memory_order_seq_cst);
    long woken = wake_in_host(word, operation, value, timeout, second, bits);
    if (woken >= 0 && futex_vectors_are_in_use()) {
        woken += wake_vectors(word, operation, (int)value - woken, (int)timeout, second);
    }
    return woken;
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

long sys_futex_waitv(guest_ptr address, unsigned count, unsigned flags, guest_ptr timeout,
                     clockid_t clock) {
    struct futex_word words[MAX_FUTEX_WORDS];
    if (flags || !address || count == 0 || count > MAX_FUTEX_WORDS ||
        (timeout && clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME)) {
        return -EINVAL;
    }
    int64_t deadline = timeout ? read_timespec(timeout) : NO_DEADLINE;
    if (deadline < 0 || copy_in(words, address, count * sizeof *words) < 0) {
        return deadline < 0 ? deadline : -EFAULT;
    }
    for (const struct futex_word *word = words; word < words + count; word++) {
        if (!is_plain_word(word->flags) || word->value >> 32 || word->reserved ||
            word->address % sizeof(uint32_t)) {
            return -EINVAL;
        }
    }
    return futex_vectors_wait(words, count, clock, deadline);
}
