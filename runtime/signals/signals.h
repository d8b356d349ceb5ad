/*
 * Signals. The kernel keeps them pending, picks the thread and carries out default actions. The
 * runtime's handler stands in for each of the program's, and builds the frame that the program's
 * handler expects. A signal that arrives inside the runtime waits until the call is over.
 *
 * The runtime needs SIGSYS to intercept, and SIGSEGV and SIGBUS to survive bad pointers. These are
 * never blocked or ignored in the kernel; the program's wishes for them are emulated.
 */
#pragma once

#include "thread.h"

#define RUNTIME_SIGNALS (SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS))
#define SENT_AS_KERNEL (SENT_TO_THREAD - 1) /* The real code is in si_errno. */
#define SENT_AS_NUDGE (SENT_TO_THREAD - 2)
#define STOP_SIGNALS                                                                               \
    (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))
#define STACK_AUTO_DISARM (1U << 31)

/* For a fresh runtime. The arguments are what exec preserved. */
void signals_start(uint64_t ignored, uint64_t blocked);
uint64_t signals_ignored(void);

/*
 * Tells the kernel the stack for the runtime's handler, and the thread's mask. Every signal that
 * has a handler must be blocked until then.
 */
void signals_open_thread(void);

/* Records the program's action and tells the kernel its part of it. */
void signals_set_action(int number, const struct signal_action *action);

/* From now on SIGTRAP reaches the runtime, whatever the program's action. Safe in a handler. */
void signals_take_traps(void);

/* The same for every signal that can be caught, so that a tracer sees each. */
void signals_take_all(void);

/*
 * Makes a thread leave its call, and look at what its tracer or another process wants of it. The
 * program sees nothing. It travels as SIGBUS, which is never blocked for long. SIGSYS would not do:
 * Linux drops a second one, which might be that of a syscall.
 */
void signals_nudge(int pid, int tid);

static inline bool is_nudge(const siginfo_t *info) {
    return info->si_signo == SIGBUS && info->si_code == SENT_AS_NUDGE;
}

/* These give -ERESTARTNOINTR, and change nothing, if a signal has to be delivered first. */
long signals_set_mask(uint64_t mask);
long signals_block_all(void);
long signals_block_programs(void); /* A bad pointer can still be survived. */
void signals_unblock_all(void);

/* For a thread that is about to give up its stack, whatever has arrived. */
void signals_block_at_end(void);

/* Applies a mask until the current call ends, as for ppoll. A null address changes nothing. */
long signals_use_temporary_mask(guest_ptr address, size_t size);
void signals_end_temporary_mask(void);

/* Sends the runtime's own signals again, once the program no longer blocks them. */
void signals_release_held_back(void);

/* The program's alternate stack, as seen from or changed at the stack pointer `rsp`. */
stack_t signal_stack_describe(uintptr_t rsp);
long signal_stack_change(const stack_t *stack, uintptr_t rsp);

/* Shows the signal to a tracer, and rewrites the context to run the program's handler. */
void signal_deliver(const siginfo_t *arrived, struct signal_context *context);

/* Does the work of tgkill, which the filter lacks. Both are safe in a handler. */
long signal_send_to_thread(int pid, int tid, int number);
void signal_raise(int number);

/* Puts in what the kernel cannot know about a signal that has been taken. Safe in a handler. */
void signal_complete_info(siginfo_t *info);

/* Stops the process as the signal's default action does, and returns once it is continued. */
void signal_stop(int number);

/* Ends the process as the signal's default action does. */
_Noreturn void signal_die(int number);

void signal_entry(int number, siginfo_t *info, struct signal_context *context);

/*
 * The host's kill. All guests are one user there, so a refusal is Landlock's. To a program, a
 * process outside does not exist, and init ignores every signal.
 */
long process_signal(int pid, int number);
long unless_outside(long result,
                    int pid); /* the same for the result of another call that signals */
