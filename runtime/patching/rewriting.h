/* Changes a program's `syscall` instructions into jumps to the runtime. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    SYSCALL_SIZE = 2,
    MAX_SITES_AT_ONCE = 64,
    PATCH_REACH = 256, /* A patch reads and writes no further than this from its site. */
};

struct code_range {
    uintptr_t start;
    uintptr_t end;
};

/* A `syscall` that has been executed, and the call that it made. */
struct site {
    uintptr_t address;
    uint32_t number;
};

/* Touches nothing outside `code`, which is writable meanwhile. The caller holds the memory lock. */
void rewrite_sites(struct code_range code, const struct site *sites, size_t count);

/*
 * The patcher gives this as mprotect's fourth argument, which Linux ignores. The monitor of
 * `engine: kvm` then knows that the program itself has not been able to write to the code.
 */
enum {
    PROTECTING_FOR_PATCHER = 1
};
