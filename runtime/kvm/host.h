/* The monitor has no C library. Its calls to the host kernel return a value or -errno. */
#pragma once

#include "kvm/layout.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    PAGE_BYTES = 4096
};

long host_call(long a0, long a1, long a2, long a3, long a4, long a5, long number);

/* Gives -NOT_STARTED, and makes no call, while the thread has a signal or a debugger to attend to.
 */
long host_call_if_calm(long a0, long a1, long a2, long a3, long a4, long a5, long number);

#define HOST_CALL_(gate, number, a0, a1, a2, a3, a4, a5, ...)                                      \
    gate((long)(a0), (long)(a1), (long)(a2), (long)(a3), (long)(a4), (long)(a5), (long)(number))

/* host(SYS_name, arguments...) */
#define host(...) HOST_CALL_(host_call, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define host_if_calm(...) HOST_CALL_(host_call_if_calm, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/*
 * The filter allows some calls for the monitor's sake, whatever the policy says. Those rules want
 * this in the sixth argument, where nothing of the guest's is ever put.
 */
enum {
    GUESTS_CALL = 0,
    OWN_CALL = 0x6f776e,
};

#define host_for_monitor(number, a0, a1, a2, a3) host(number, a0, a1, a2, a3, 0, OWN_CALL)

static inline bool is_error(long result) {
    return (unsigned long)result > -4096UL;
}

static inline uint64_t round_down(uint64_t value, uint64_t unit) {
    return value & -unit;
}

static inline uint64_t round_up(uint64_t value, uint64_t unit) {
    return round_down(value + unit - 1, unit);
}

static inline uint64_t lesser(uint64_t first, uint64_t second) {
    return first < second ? first : second;
}

/* Maps memory for the monitor itself, where the guest cannot name it: anonymous if `fd` is -1. */
long host_map(size_t size, int fd);

/* One line on standard error, of at most 200 characters. */
void monitor_warn(const char *text);

/* Says "cannot `action`" on standard error, with `error` if it is one, and exits with 125. */
_Noreturn void monitor_fail(const char *action, long error);
_Noreturn void monitor_fail_with_reason(const char *action, uint64_t reason);

/* Returns `result`, unless it is an error. */
long monitor_must(long result, const char *action);
