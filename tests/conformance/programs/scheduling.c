// Priorities, policies, CPUs, and the newer futex calls.
#include "harness.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/resource.h>

#ifndef SYS_futex_wake
#define SYS_futex_wake 454
#define SYS_futex_wait 455
#define SYS_futex_requeue 456
#endif

static int count_cpus(void) {
    cpu_set_t cpus;
    MUST(sched_getaffinity(0, sizeof cpus, &cpus));
    return CPU_COUNT(&cpus);
}

static void *report_cpus(void *unused) {
    SHOW(count_cpus());
    return unused;
}

CASE(a_thread_is_pinned_and_passes_that_on) {
    int all = count_cpus();
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    SHOW(sched_setaffinity(0, sizeof cpus, &cpus));
    int cpu = sched_getcpu();
    CPU_SET(cpu, &cpus);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setaffinity_np(&attributes, sizeof cpus, &cpus);
    REQUIRE(pthread_create(&thread, &attributes, report_cpus, NULL) == 0);
    join_thread(thread);
    CHECK(count_cpus() == all);
    SHOW(sched_setaffinity(0, sizeof cpus, &cpus));
    CHECK(sched_getcpu() == cpu);
    join_thread(start_thread(report_cpus, NULL));
    SHOW(sched_setaffinity(0x3fffffff, sizeof cpus, &cpus));
}

CASE(policies_and_priorities_change) {
    struct sched_param parameters = {0};
    SHOW(sched_setscheduler(0, SCHED_BATCH, &parameters));
    SHOW(sched_setparam(0, &parameters));
    SHOW(sched_setscheduler(0, 99, &parameters));
    SHOW(sched_setparam(0, &(struct sched_param){1}));
    pid_t child = MUST(fork());
    if (child == 0) {
        wait_to_be_killed();
    }
    SHOW(sched_getscheduler(child));
    MUST(setpgid(child, child));
    SHOW(setpriority(PRIO_PGRP, (id_t)child, 19));
    SHOW(getpriority(PRIO_PROCESS, (id_t)child));
    uint32_t attributes[12] = {sizeof attributes, SCHED_OTHER, 0, 0, 19};
    SHOW(syscall(SYS_sched_setattr, 0, attributes, 0));
    SHOW(syscall(SYS_sched_getattr, child, attributes, sizeof attributes, 0));
    say("%u %u %u", attributes[0], attributes[1], attributes[4]);
    SHOW(sched_getscheduler(0));
    struct timespec interval;
    SHOW(sched_rr_get_interval(0, &interval));
    SHOW(sched_rr_get_interval(-1, &interval));
    kill_and_reap(child);
}

enum {
    PRIVATE_WORD = 2 | FUTEX_PRIVATE_FLAG
};

static uint32_t words[2];

static void *wait_on_first_word(void *unused) {
    MUST(syscall(SYS_futex_wait, &words[0], 0, 1, PRIVATE_WORD, NULL, 0));
    return unused;
}

CASE(futexes_have_calls_of_their_own) {
    if (syscall(SYS_futex_wake, words, 1, 1, PRIVATE_WORD) < 0) {
        skip("futex_wake, of Linux 6.7");
    }
    SHOW(syscall(SYS_futex_wake, words, 1, 1, 0));
    SHOW(syscall(SYS_futex_wait, words, 1, 1, PRIVATE_WORD, NULL, 0));
    SHOW(syscall(SYS_futex_wait, words, 0, 1, PRIVATE_WORD, &(struct timespec){0, 1},
                 CLOCK_MONOTONIC));
    pthread_t thread = start_thread(wait_on_first_word, NULL);
    uint64_t pair[2][3] = {{0, (uintptr_t)&words[0], PRIVATE_WORD},
                           {0, (uintptr_t)&words[1], PRIVATE_WORD}};
    while (MUST(syscall(SYS_futex_requeue, pair, 0, 0, 1)) == 0) {
        pause_milliseconds(1);
    }
    SHOW(syscall(SYS_futex_wake, &words[1], 1, 1, PRIVATE_WORD));
    join_thread(thread);
}

CASE(the_parent_can_be_asked_about) {
    CHECK(sched_getscheduler(getppid()) >= 0 && getpgid(getppid()) >= 0 && getsid(getppid()) >= 0);
}
