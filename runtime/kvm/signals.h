/*
 * Signals. The kernel keeps them pending, picks the thread and carries out default actions, under
 * the guest's own masks. Where the guest has a handler, the monitor's notes the signal, and the
 * thread builds Linux's frame before it next enters the guest.
 */
#pragma once

#include "kvm/thread.h"

/* Does the work of tgkill, which the filter lacks, for a thread of the monitor's own process. */
static inline void signals_send(const struct thread *thread, int number) {
    siginfo_t info = {.si_signo = number, .si_code = SENT_TO_THREAD};
    info.si_pid = thread->process->pid;
    host(SYS_rt_tgsigqueueinfo, thread->process->pid, thread->tid, number, &info);
}

/* What the processor said about an exception, for the frame. */
struct fault {
    uint64_t code;
    uint64_t vector;
    guest_ptr address;
};

void signals_start(struct thread *thread);

long signals_set_action(const struct guest_call *call);
long signals_set_mask(const struct guest_call *call);
long signals_set_stack(const struct guest_call *call);

/* Blocks all on the host, or gives -NOT_STARTED. Releasing puts the guest's mask back. */
long signals_hold(void);
void signals_release(void);

/* Whether the guest has a handler for the signal, and does not block it. */
bool signals_can_handle(const struct thread *thread, int number);

/* Enters the handler of the signal that has arrived. */
void signals_deliver_arrival(struct thread *thread);

/*
 * For an exception. Without a handler that can run, the process dies of it. If a signal has arrived
 * first and the instruction `can_repeat`, it does nothing and returns false.
 */
bool signals_force(struct thread *thread, const siginfo_t *info, struct fault fault,
                   bool can_repeat);

/* rt_sigreturn. Gives -NOT_STARTED, or 0 with every register replaced. */
long signals_return(struct thread *thread);

/* frames.c. Both say whether the guest's memory allowed it. */
bool frame_push(struct thread *thread, const struct signal_action *action, const siginfo_t *info,
                struct fault fault);
bool frame_pop(struct thread *thread);
