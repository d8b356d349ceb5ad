#include "process/interruption.h"

#include "clock.h"

void interruption_note(struct thread *thread) {
    if (thread->pending && (long)thread->registers.rax == -EINTR) {
        thread->registers.rax = (uint64_t)-ERESTARTNOHAND;
    }
    thread->was_interrupted = true;
}

static bool restarts(long result, const struct signal_action *action) {
    return !action || result == -ERESTARTNOINTR ||
           (result == -ERESTARTSYS && action->flags & SA_RESTART);
}

void interruption_settle(struct thread *thread, struct registers *registers,
                         const struct signal_action *action) {
    long result = (long)registers->rax;
    bool is_open = thread->was_interrupted && thread->syscall >= 0 && result != -EINTR;
    thread->was_interrupted = false;
    if (!is_open || !is_interruption(result)) {
        return;
    }
    if (!restarts(result, action)) {
        registers->rax = (uint64_t)-EINTR;
        return;
    }
    registers->rax = (uint64_t)thread->syscall;
    registers->rip -= SYSCALL_INSTRUCTION_SIZE;
    if (result == -ERESTARTNOHAND && thread->timeout.syscall == thread->syscall) {
        thread->timeout.is_resumed = true;
        thread->is_watched = true; /* so that the next call forgets it as it ends */
    }
}

int64_t deadline_of_call(int64_t nanos) {
    struct thread *thread = current_thread();
    if (!thread->timeout.is_resumed || thread->timeout.syscall != thread->syscall) {
        thread->timeout.syscall = thread->syscall;
        thread->timeout.deadline = nanos == NO_DEADLINE ? NO_DEADLINE : deadline_after(nanos);
    }
    thread->timeout.is_resumed = false;
    return thread->timeout.deadline;
}
