/* The program's actions and masks, and the kernel's version of each. */
#include "process/credentials.h"
#include "process/timers.h"
#include "signals/signals.h"

void gate_signal_return(void);

static const uint64_t every_signal = ~0ULL;

static bool is_needed_by_runtime(int number) {
    return RUNTIME_SIGNALS & SIGNAL_BIT(number) || current_process()->takes_all_signals ||
           (number == SIGTRAP && current_process()->takes_traps);
}

static void tell_kernel(int number, const struct signal_action *program) {
    struct signal_action action = {
        .handler = program->handler,
        .flags = program->flags & (SA_NOCLDSTOP | SA_NOCLDWAIT),
    };
    if (program->handler > HANDLER_IGNORE || is_needed_by_runtime(number)) {
        action.handler = (uintptr_t)signal_entry;
        action.flags |= SA_SIGINFO | SA_ONSTACK | SA_NODEFER | ACTION_HAS_RESTORER;
        action.restorer = (uintptr_t)gate_signal_return;
        action.mask = ~RUNTIME_SIGNALS;
    }
    if (number == SIGCHLD && program->handler == HANDLER_IGNORE) {
        action.flags |= SA_NOCLDWAIT; /* Ignoring it means that too, whoever takes it. */
    }
    host(SYS_rt_sigaction, number, &action, NULL, sizeof action.mask);
}

void signals_set_action(int number, const struct signal_action *action) {
    struct thread *thread = current_thread();
    struct signal_action *current = &thread->process->actions[number];
    uint64_t kernel_flags = SA_NOCLDSTOP | SA_NOCLDWAIT;
    bool same_to_kernel = current->handler > HANDLER_IGNORE && action->handler > HANDLER_IGNORE &&
                          ((current->flags ^ action->flags) & kernel_flags) == 0;
    *current = *action;
    current->mask &= ~UNBLOCKABLE_SIGNALS;
    if (action->handler == HANDLER_IGNORE) {
        thread->held_back &= ~SIGNAL_BIT(number);
    }
    if (!same_to_kernel) {
        tell_kernel(number, action);
    }
}

/* It tells the kernel each time, since a thread that has set the flag may not have done so yet. */
void signals_take_traps(void) {
    struct process *process = current_process();
    process->takes_traps = true;
    tell_kernel(SIGTRAP, &process->actions[SIGTRAP]);
}

void signals_take_all(void) {
    struct process *process = current_process();
    if (atomic_exchange(&process->takes_all_signals, true)) {
        return;
    }
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        if (!(UNBLOCKABLE_SIGNALS & SIGNAL_BIT(number))) {
            tell_kernel(number, &process->actions[number]);
        }
    }
}

/* An ignored signal that the last runtime had taken is back at its default. */
void signals_start(uint64_t ignored, uint64_t blocked) {
    struct thread *thread = current_thread();
    uint64_t handled = RUNTIME_SIGNALS | ignored;
    thread->mask = blocked;
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        struct signal_action *action = &thread->process->actions[number];
        action->handler = ignored & SIGNAL_BIT(number) ? HANDLER_IGNORE : HANDLER_DEFAULT;
        if (handled & SIGNAL_BIT(number)) {
            tell_kernel(number, action);
        }
    }
    signals_open_thread();
}

uint64_t signals_ignored(void) {
    uint64_t ignored = 0;
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        if (current_process()->actions[number].handler == HANDLER_IGNORE) {
            ignored |= SIGNAL_BIT(number);
        }
    }
    return ignored;
}

void signals_release_held_back(void) {
    struct thread *thread = current_thread();
    for (uint64_t due = thread->held_back & ~thread->mask; due; due &= due - 1) {
        int number = __builtin_ctzll(due) + 1;
        thread->held_back &= ~SIGNAL_BIT(number);
        signal_raise(number);
    }
}

long signals_set_mask(uint64_t mask) {
    struct thread *thread = current_thread();
    mask &= ~UNBLOCKABLE_SIGNALS;
    uint64_t for_kernel = mask & ~RUNTIME_SIGNALS;
    if (for_kernel != (thread->mask & ~RUNTIME_SIGNALS)) {
        long result = host_interruptible(SYS_rt_sigprocmask, SIG_SETMASK, &for_kernel, NULL,
                                         sizeof for_kernel);
        if (result < 0) {
            return result;
        }
    }
    thread->mask = mask;
    signals_release_held_back();
    return 0;
}

long signals_block_all(void) {
    return host_interruptible(SYS_rt_sigprocmask, SIG_SETMASK, &every_signal, NULL,
                              sizeof every_signal);
}

long signals_block_programs(void) {
    uint64_t programs = ~RUNTIME_SIGNALS;
    return host_interruptible(SYS_rt_sigprocmask, SIG_SETMASK, &programs, NULL, sizeof programs);
}

void signals_block_at_end(void) {
    host(SYS_rt_sigprocmask, SIG_SETMASK, &every_signal, NULL, sizeof every_signal);
}

void signals_unblock_all(void) {
    uint64_t for_kernel = current_thread()->mask & ~RUNTIME_SIGNALS;
    host(SYS_rt_sigprocmask, SIG_SETMASK, &for_kernel, NULL, sizeof for_kernel);
}

long signals_use_temporary_mask(guest_ptr address, size_t size) {
    struct thread *thread = current_thread();
    uint64_t mask;
    if (!address) {
        return 0;
    }
    if (size != sizeof mask) {
        return -EINVAL;
    }
    if (copy_in(&mask, address, sizeof mask) < 0) {
        return -EFAULT;
    }
    thread->saved_mask = thread->mask;
    long result = signals_set_mask(mask);
    thread->must_restore_mask = result == 0;
    return result;
}

/* If a signal waits, its frame carries the saved mask instead, and its handler runs first. */
void signals_end_temporary_mask(void) {
    struct thread *thread = current_thread();
    if (!thread->pending && signals_set_mask(thread->saved_mask) == 0) {
        thread->must_restore_mask = false;
    }
}

long process_signal(int pid, int number) {
    long result = host(SYS_kill, pid, number);
    if (result != -EPERM) {
        return result;
    }
    return pid == INIT_PID ? 0 : -ESRCH;
}

long unless_outside(long result, int pid) {
    return result == -EPERM && process_signal(pid, 0) == -ESRCH ? -ESRCH : result;
}

long signal_send_to_thread(int pid, int tid, int number) {
    siginfo_t info = {.si_signo = number, .si_code = SENT_TO_THREAD};
    info.si_pid = current_process()->pid;
    info.si_uid = current_credentials()->user.real;
    return unless_outside(host(SYS_rt_tgsigqueueinfo, pid, tid, number, &info), pid);
}

void signal_raise(int number) {
    signal_send_to_thread(current_process()->pid, current_thread()->tid, number);
}

void signals_nudge(int pid, int tid) {
    siginfo_t info = {.si_signo = SIGBUS, .si_code = SENT_AS_NUDGE};
    host(SYS_rt_tgsigqueueinfo, pid, tid, SIGBUS, &info);
}

static void raise_by_default(int number) {
    struct signal_action by_default = {0};
    uint64_t signal = SIGNAL_BIT(number);
    host(SYS_rt_sigaction, number, &by_default, NULL, sizeof signal);
    host(SYS_rt_sigprocmask, SIG_UNBLOCK, &signal, NULL, sizeof signal);
    signal_raise(number);
}

void signal_stop(int number) {
    uint64_t signal = SIGNAL_BIT(number);
    raise_by_default(number);
    host(SYS_rt_sigprocmask, SIG_BLOCK, &signal, NULL, sizeof signal);
    tell_kernel(number, &current_process()->actions[number]);
}

void signal_die(int number) {
    struct process_record *record = current_process()->record;
    record->end_status = number;
    record->has_end_status = true;
    raise_by_default(number);
    host(SYS_exit_group, 128 + number);
    __builtin_unreachable();
}

void signal_complete_info(siginfo_t *info) {
    if (info->si_code == SENT_TO_THREAD) {
        info->si_code = SI_TKILL;
    }
    if (info->si_code == SENT_AS_KERNEL) {
        info->si_code = info->si_errno;
        info->si_errno = 0;
        return;
    }
    timer_signal_taken(info);
    credentials_name_sender(info);
}
