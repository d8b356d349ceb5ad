/*
 * What the workload of workload.h can do. Each runs in one of its threads. A number stands for one
 * of eight descriptors, and addresses are those of outside.h unless the step spells one out.
 */
#pragma once

#include "workload.h"

/* The plan's rules judge this syscall by its first argument, and the workload checks the result. */
enum judged_argument {
    ARGUMENT_ALLOWED,
    ARGUMENT_AUDITED,
    ARGUMENT_REFUSED,
    ARGUMENT_WITHHELD,
    ARGUMENT_ABSENT,
    ARGUMENT_WITHOUT_RULE,
};

extern const uint32_t judged_call;

/* Those that name paths. */
extern const uint32_t watched_calls[];
extern const size_t watched_call_count;

/* seeds/broker.py has the same order. */
extern workload_action *const workload_actions[];
extern const size_t workload_action_count;

/* Puts another descriptor and another address in the place of those of the first thread's call. */
void workload_swap_arguments(struct input *step);

/* In the process whose network namespace is the host's, before the workload starts. */
void workload_learn_host(void);

/* A socket of the host must be for TCP, and may listen only on a published port. */
void workload_check_sockets(void);
