/* The places at which a traced thread stops. It holds no lock at any of them. */
#pragma once

#include "thread.h"

/* Returns false if the tracer has cancelled the call, whose result is then in the registers. */
bool stop_at_entry(void);
/* `context` has the registers if the call was rt_sigreturn. Otherwise it is NULL. */
void stop_at_exit(struct signal_context *context);

/*
 * Makes the stops that were asked for, and then that for the signal, if its number is not 0. The
 * tracer may change the signal, or its number to 0.
 */
void stop_for_signal(siginfo_t *info, struct signal_context *context);

/* Stands for a stop signal's default action. Returns false if the process has to stop for real. */
bool stop_of_group(int number, struct signal_context *context);

/* With the tables' lock, before a clone: passes the tracer on if the options ask for that. */
void tracee_prepare_child(uint32_t child_slot, uint64_t clone_flags);
/* In a new thread, which stops before its first instruction if it is traced. */
void tracee_start(void);
void stop_after_clone(uint64_t clone_flags, int child_tid);

void stop_after_exec(int former_tid);
/* `status` is as wait gives it. Without a context the thread is in a call. */
void stop_before_end(int status, bool is_whole_process, struct signal_context *context);
