/*
 * What the launcher tells the runtime about the sandbox. It is written before any guest code runs.
 * Nothing trusted reads it back.
 */
#pragma once

#include "ipc/credentials.h"
#include "ipc/file_status.h"
#include "ipc/pinned_fds.h"

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

enum {
    SYSCALL_LIMIT = 512,
    MAX_CONDITIONS = 1024,
    MAX_COMPARISONS = 6,

    AFFINITY_BYTES = 128,
    PRCTL_FUTEX_HASH = 78, /* Linux 6.17 */
    FUTEX_HASH_SET_SLOTS = 1,
    FUTEX_HASH_GET_SLOTS = 2,
    INIT_PID = 1,        /* Programs are told so, even where core has another ID. */
    FIRST_CHILD_PID = 2, /* in a new PID namespace */
};

/* A syscall's verdict is 0 if the policy allows it, or else some of these bits. */
enum {
    VERDICT_REFUSED = 1,
    VERDICT_CONDITIONAL = 2, /* its arguments decide */
    VERDICT_BY_NAME = 4,     /* the policy blocks it, as opposed to not allowing it */
    VERDICT_AUDITED = 8,     /* a refusal is reported, and the call goes ahead */
};

enum comparison_test {
    TEST_EQUAL,
    TEST_NOT_EQUAL,
    TEST_LESS,
    TEST_AT_MOST,
    TEST_GREATER,
    TEST_AT_LEAST,
    TEST_COUNT,
};

/* In the layout of the plan file. */
struct comparison {
    uint32_t index;
    uint32_t test;
    uint64_t mask;
    uint64_t value;
};

static inline bool comparison_holds(const struct comparison *comparison, uint64_t whole_argument) {
    uint64_t argument = whole_argument & comparison->mask;
    switch (comparison->test) {
    case TEST_EQUAL:
        return argument == comparison->value;
    case TEST_NOT_EQUAL:
        return argument != comparison->value;
    case TEST_LESS:
        return argument < comparison->value;
    case TEST_AT_MOST:
        return argument <= comparison->value;
    case TEST_GREATER:
        return argument > comparison->value;
    default:
        return argument >= comparison->value;
    }
}

struct condition {
    uint32_t syscall;
    bool blocks;
    uint8_t count;
    struct comparison comparisons[MAX_COMPARISONS];
};

struct boot_stream {
    bool open;
    bool terminal;
    int32_t number; /* of its descriptor, for the caller and for the program */
    int32_t flags;
    int32_t pipe_size; /* or -1 */
    struct file_status status;
};

enum {
    TRACED_SECRET_SIZE =
        1024 /* A longer one is known by its start, since no more of a text is shown. */
};

struct boot_trace {
    bool has_secrets;
    uint32_t secrets_size;
    char secrets[64 * 1024]; /* to be masked: each is a 16-bit length and that many bytes */
};

struct boot {
    uint64_t area_limit; /* see areas.h */
    bool started;        /* set by the first process, once it has set the guest up */
    bool patching;
    bool debugged;
    bool traced;
    bool switches;  /* the network's mode is `switch` */
    bool has_xsave; /* whether programs may use that instruction */
    bool has_egress;
    bool takes_commands; /* from a manager */
    bool is_idle;        /* There is no command of its own, so the first process only waits. */
    bool kill_on_violation;
    uint8_t verdicts[SYSCALL_LIMIT];
    bool dates_files; /* The guest may set the times of a file that fs has handed in. */
    int32_t core_pid;
    int32_t workload_pid;
    uint32_t uid;
    uint32_t gid;
    uint32_t umask;
    uint32_t group_count;
    uint32_t groups[MAX_GROUPS];
    struct identities identities;
    int32_t nice;
    int32_t scheduling_policy;
    int64_t coarse_clock_nanos;
    uint64_t ignored_signals;
    uint32_t cpu_count;
    uint32_t spin_ticks;
    uint32_t futex_slots; /* 0 leaves the size of the futex hash to the kernel */
    uint32_t affinity_size;
    _Alignas(8) uint8_t affinity[AFFINITY_BYTES];
    struct rlimit limits[RLIM_NLIMITS];
    struct utsname uname;
    struct sysinfo sysinfo; /* as programs see it */
    uint64_t host_memory;
    uint8_t boot_id[16];
    int32_t oom_adjustment;
    int64_t start_nanos;   /* on CLOCK_BOOTTIME */
    uint32_t passed_count; /* of the streams that follow the standard ones */
    struct boot_stream streams[MAX_CALLER_STREAMS];
    char workdir[4096];
    uint16_t filter_length;
    struct sock_filter filter[BPF_MAXINSNS];
    uint32_t condition_count;
    struct condition conditions[MAX_CONDITIONS];
    struct boot_trace trace;
};

static inline bool bitmap_has(const uint8_t *bitmap, uint32_t item) {
    return bitmap[item / 8] >> (item % 8) & 1;
}
