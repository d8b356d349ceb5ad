/*
 * `run --trace`: a line on the launcher's standard error for each syscall, as strace prints it.
 * Everything but trace_start is called only while `trace_is_on`. See docs/reference/debugging.md.
 */
#pragma once

#include "thread.h"

extern bool trace_is_on;

void trace_start(void);

/* Serves the call in the thread's saved registers with `serve`, and prints it. */
long trace_call(long (*serve)(const struct registers *saved, uint32_t number));

/* The current call may now wait, or never return, so what is known of it is printed. */
void trace_note_waiting(void);

/* A fresh runtime has loaded its program. The first has no call to resume, and gives its own. */
void trace_note_first_program(const char *const *arguments);
void trace_note_new_program(void);

/* A handler is about to run. Safe in the signal handler. */
void trace_note_signal(int number, const siginfo_t *info);

static inline void trace_before_waiting(void) {
    if (__builtin_expect(trace_is_on, false)) {
        trace_note_waiting();
    }
}
