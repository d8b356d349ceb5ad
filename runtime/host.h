/* Calls to the host kernel. They return a value or -errno, and only the filter's calls succeed. */
#pragma once

#include "layout.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

enum {
    PAGE_BYTES = 4096
};

/*
 * For static data that most processes never touch. The linker sorts it behind the rest, which then
 * takes few pages: each is a fault after every fork and exec.
 */
#define RARELY_USED __attribute__((section(".bss.rarely_used")))

/* Whether the gate leads to the monitor of `engine: kvm`, which serves some calls by itself. */
extern const bool runs_in_vm;

long gate_call(long a0, long a1, long a2, long a3, long a4, long a5, long number);

/* Gives -ERESTARTNOINTR in place of starting the call while a signal waits to be delivered. */
long gate_call_interruptible(long a0, long a1, long a2, long a3, long a4, long a5, long number);

#define HOST_CALL_(gate, number, a0, a1, a2, a3, a4, a5, ...)                                      \
    gate((long)(a0), (long)(a1), (long)(a2), (long)(a3), (long)(a4), (long)(a5), number)

/* host(SYS_name, arguments...) */
#define host(...) HOST_CALL_(gate_call, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define host_interruptible(...)                                                                    \
    HOST_CALL_(gate_call_interruptible, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline bool is_error(long result) {
    return (unsigned long)result > -4096UL;
}

static inline bool was_interrupted(long result) {
    return result == -EINTR || result == -ERESTARTNOINTR;
}

/* For a host call that Linux restarts under SA_RESTART. The runtime's handlers never have it. */
static inline long restartable(long result) {
    return result == -EINTR ? -ERESTARTSYS : result;
}

static inline uintptr_t page_floor(uintptr_t address) {
    return address & -(uintptr_t)PAGE_BYTES;
}

static inline uintptr_t page_ceiling(uintptr_t address) {
    return page_floor(address + PAGE_BYTES - 1);
}

static inline size_t smaller(size_t first, size_t second) {
    return first < second ? first : second;
}
