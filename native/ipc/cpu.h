/* What both sides of a spinning exchange need from the processor. */
#pragma once

#include <stdint.h>

/* Linux keeps the CPU's number in the limit of this segment, where the vDSO reads it too. */
static inline uint32_t cpu_and_node(void) {
    uint32_t limit = 0;
    __asm__ volatile("lsl %1, %0" : "+r"(limit) : "r"(0x7b) : "cc");
    return limit;
}

static inline uint32_t current_cpu(void) {
    return cpu_and_node() & 0xfff;
}

static inline uint64_t cpu_ticks(void) {
    return __builtin_ia32_rdtsc();
}

/*
 * How long a spin lasts: some hundred syscalls' time, since a wake-up costs more where those do. At
 * the clock rates of today's processors that is 20 to 100 microseconds. Only speed depends on it.
 */
enum {
    SYSCALLS_PER_SPIN = 400,
    FEWEST_SPIN_TICKS = 50000,
    MOST_SPIN_TICKS = 250000,
};

static inline void cpu_relax(void) {
    __asm__ volatile("pause" ::: "memory");
}
