/* Linux's negative clock IDs, each of which names the CPU time of a process or a thread. */
#pragma once

enum {
    SCHEDULER_CLOCK = 2, /* the last of three kinds */
    CPU_CLOCK_KINDS = 3, /* their mask */
    PER_THREAD_CLOCK = 4,
    CPU_CLOCK_OWNER_SHIFT = 3,
};

/* Process 0 is the caller. */
static inline int cpu_clock_of(int pid, int kind) {
    return (int)(~(unsigned)pid << CPU_CLOCK_OWNER_SHIFT) | kind;
}

static inline int cpu_clock_owner(int clock) {
    return (int)(~(unsigned)clock >> CPU_CLOCK_OWNER_SHIFT);
}

static inline int cpu_clock_kind(int clock) {
    return clock & CPU_CLOCK_KINDS;
}
