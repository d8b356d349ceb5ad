/*
 * A call that a signal has interrupted. As in Linux, the choice between a restart and EINTR waits
 * until the signal is delivered: a tracer may withhold it, and a nudge has no handler.
 */
#pragma once

#include "thread.h"

static inline bool is_interruption(long result) {
    return result == -EINTR || (result <= -ERESTARTSYS && result >= -ERESTARTNOHAND);
}

/* For such a result in the thread's saved registers. */
void interruption_note(struct thread *thread);

/* `action` is that of the handler which is about to run, or NULL if none is. */
void interruption_settle(struct thread *thread, struct registers *registers,
                         const struct signal_action *action);

/* The deadline for a timeout that the program gave. A restart keeps that of the first try. */
int64_t deadline_of_call(int64_t nanos);
