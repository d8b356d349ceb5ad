/*
 * A real process for a broker to serve, which takes one step at a time in one of its two threads.
 * It has a network namespace of its own, and a filter that notifies what `workload_call` does.
 */
#pragma once

#include "harness.h"

#include <sys/types.h>

typedef void workload_action(struct input *step);

struct workload_setup {
    bool is_container; /* It has its own user namespace, and a signal can take it from a call. */
    const char *root;
    void (*announce)(int network_fd, int listener); /* in the workload, before its first call */
    void (*check)(void);                            /* there too, after each step */
};

/* Returns its ID once it has made its first call. From then on both processes share one CPU. */
pid_t workload_start(const struct workload_setup *chosen);

/*
 * Has the thread, 0 or 1, take the step, unless it is still in an earlier one. The second thread
 * starts when it is first asked, so until then the first is alone.
 */
void workload_perform(unsigned thread, workload_action *action, struct input step);

bool workload_has_two_threads(void);

/* Returns once each thread is idle, or asleep in a call. */
void workload_settle(void);

/* Sends the first thread a signal that it handles. */
void workload_interrupt(void);

void workload_end(void);

/* For the workload: makes a syscall that the broker is notified of. Returns a value or -errno. */
long workload_call(long number, const uint64_t arguments[4]);
