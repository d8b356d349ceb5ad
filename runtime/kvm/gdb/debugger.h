/*
 * A GDB stub for the workload's first process, in all-stop mode. It has no thread of its own:
 * whichever thread has something to report stops the others, and talks to GDB until it continues.
 * Patching is off meanwhile, so that each of the program's syscalls is an exit.
 *
 * These are the places where the monitor tells it what happens. Without a debugger they do nothing.
 */
#pragma once

#include "kvm/thread.h"

/* MONITOR_PROGRAM_LOADED. */
long debugger_attach(struct thread *thread, const struct guest_call *call);

/* MONITOR_RETURN_TO_PROGRAM. Says whether it has replaced the registers. */
bool debugger_return_to_program(struct thread *thread, guest_ptr registers);
void debugger_after_signal_return(struct thread *thread);

/* False if GDB has kept the program from making the call, and has set the registers. */
bool debugger_enter_syscall(struct thread *thread, struct registers *registers);
void debugger_leave_program(struct thread *thread, const struct registers *registers);

/* True if the program is not to get the signal. */
bool debugger_takes_fault(struct thread *thread, const siginfo_t *info);

/* Whether a SIGSYS is for the stub: GDB has written, or another thread stops this one. */
bool debugger_sent(struct thread *thread, const siginfo_t *info);
void debugger_answer_call(struct thread *thread);

/* Children are not debugged, so they must meet no breakpoint. */
void debugger_leave_child(struct thread *thread);
void debugger_lend_memory(const struct thread *thread, bool is_lent);

/* A fresh monitor has no handler for SIGSYS yet. */
void debugger_expect_exec(const struct thread *thread, bool is_expected);
