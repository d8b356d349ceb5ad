#include "signals/signals.h"
#include "process/stopping.h"

#include "process/credentials.h"
#include "process/interruption.h"
#include "signals/descriptor.h"
#include "trace/trace.h"
#include "wait.h"

enum {
    /* What Linux keeps of sa_flags. Programs find out by reading them back. */
    EXPOSE_TAG_BITS = 0x800,
};

static const uint64_t known_action_flags = SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK |
                                           SA_RESTART | SA_NODEFER | SA_RESETHAND |
                                           ACTION_HAS_RESTORER | EXPOSE_TAG_BITS;

long sys_rt_sigaction(int number, guest_ptr new_action, guest_ptr old_action, size_t size) {
    struct signal_action action;
    if (size != sizeof action.mask) {
        return -EINVAL;
    }
    if (new_action && copy_in(&action, new_action, sizeof action) < 0) {
        return -EFAULT;
    }
    if (number < 1 || number > SIGNAL_COUNT ||
        (new_action && UNBLOCKABLE_SIGNALS & SIGNAL_BIT(number))) {
        return -EINVAL;
    }
    if (current_thread()->pending) {
        return -ERESTARTNOINTR; /* It arrived under the old action. */
    }
    struct signal_action previous = current_process()->actions[number];
    if (new_action) {
        action.flags &= known_action_flags;
        signals_set_action(number, &action);
    }
    return copy_out_if_wanted(old_action, &previous, sizeof previous);
}

long sys_rt_sigprocmask(int how, guest_ptr new_mask, guest_ptr old_mask, size_t size) {
    uint64_t previous = current_thread()->mask;
    uint64_t mask;
    if (size != sizeof mask) {
        return -EINVAL;
    }
    if (new_mask) {
        if (copy_in(&mask, new_mask, sizeof mask) < 0) {
            return -EFAULT;
        }
        if (how == SIG_BLOCK) {
            mask |= previous;
        } else if (how == SIG_UNBLOCK) {
            mask = previous & ~mask;
        } else if (how != SIG_SETMASK) {
            return -EINVAL;
        }
        long result = signals_set_mask(mask);
        if (result < 0) {
            return result;
        }
    }
    return copy_out_if_wanted(old_mask, &previous, sizeof previous);
}

long sys_sigaltstack(guest_ptr new_stack, guest_ptr old_stack) {
    uintptr_t rsp = current_thread()->registers.rsp;
    stack_t previous = signal_stack_describe(rsp);
    if (new_stack) {
        stack_t stack;
        long result = copy_in(&stack, new_stack, sizeof stack);
        result = result < 0 ? result : signal_stack_change(&stack, rsp);
        if (result < 0) {
            return result;
        }
    }
    return copy_out_if_wanted(old_stack, &previous, sizeof previous);
}

long sys_rt_sigpending(guest_ptr set, size_t size) {
    const struct thread *thread = current_thread();
    uint64_t pending = 0;
    if (size > sizeof pending) {
        return -EINVAL;
    }
    host(SYS_rt_sigpending, &pending, sizeof pending);
    pending = (pending | thread->held_back) & thread->mask;
    return copy_out(set, &pending, size);
}

long sys_rt_sigtimedwait(guest_ptr set, guest_ptr info, guest_ptr timeout, size_t size) {
    struct thread *thread = current_thread();
    uint64_t wanted;
    if (size == sizeof wanted && copy_in(&wanted, set, sizeof wanted) == 0 &&
        wanted & thread->held_back) {
        siginfo_t taken = {.si_signo = __builtin_ctzll(wanted & thread->held_back) + 1};
        thread->held_back &= ~SIGNAL_BIT(taken.si_signo);
        return copy_out_if_wanted(info, &taken, sizeof taken) < 0 ? -EFAULT : taken.si_signo;
    }
    int64_t nanos = timeout ? read_timespec(timeout) : NO_DEADLINE;
    if (nanos < 0) {
        return size == sizeof wanted ? nanos : -EINVAL;
    }
    siginfo_t taken = {0};
    struct timespec left = timespec_from(time_until(deadline_of_call(nanos)));
    trace_before_waiting();
    long number =
        host_interruptible(SYS_rt_sigtimedwait, set, &taken, timeout ? &left : NULL, size);
    if (number > 0 && is_nudge(&taken)) {
        signals_nudge(thread->process->pid, thread->tid); /* It was not meant for the program. */
        return -EINTR;
    }
    if (number > 0) {
        signal_complete_info(&taken);
    }
    return number > 0 && copy_out_if_wanted(info, &taken, sizeof taken) < 0 ? -EFAULT : number;
}

long sys_rt_sigqueueinfo(int pid, int number, guest_ptr info) {
    long result = unless_outside(host(SYS_rt_sigqueueinfo, pid, number, info), pid);
    signal_descriptors_raise();
    return result;
}

long sys_rt_tgsigqueueinfo(int pid, int tid, int number, guest_ptr info) {
    long result = unless_outside(host(SYS_rt_tgsigqueueinfo, pid, tid, number, info), pid);
    signal_descriptors_raise();
    return result;
}

long sys_pause(void) {
    return sleep_until(CLOCK_MONOTONIC, NO_DEADLINE);
}

long sys_rt_sigsuspend(guest_ptr mask, size_t size) {
    long result = mask ? signals_use_temporary_mask(mask, size) : -EFAULT;
    return result < 0 ? result : sys_pause();
}

/* The sandbox would end with either. */
static bool is_out_of_reach(int pid) {
    return pid == shared->housekeeper_pid ||
           (shared->boot.is_idle && pid == shared->boot.workload_pid);
}

/* The kernel would include those. */
static long kill_all_others(int number) {
    long result = -ESRCH;
    for (uint32_t slot = 0; slot < atomic_load(&shared->process_extent); slot++) {
        union process_status status = process_status(slot);
        if (status.state == PROCESS_ALIVE && !is_out_of_reach((int)status.pid) &&
            (int)status.pid != current_process()->pid) {
            long sent = send_signal((int)status.pid, 0, number);
            result = sent == -ESRCH ? result : sent;
        }
    }
    return result;
}

static long kill_in_sandbox(int pid, int number) {
    if (is_out_of_reach(pid)) {
        return pid == shared->housekeeper_pid ? -ESRCH : -EPERM;
    }
    if (pid > 0 && !credentials_may_control(pid)) {
        return -EPERM;
    }
    return pid == -1 ? kill_all_others(number) : send_signal(pid, 0, number);
}

long sys_kill(int pid, int number) {
    long result = kill_in_sandbox(pid, number);
    bool is_foreign = pid > 0 && pid == current_process()->record->foreign_pid;
    return result == -ESRCH && is_foreign ? -EPERM : result;
}

long sys_tgkill(int pid, int tid, int number) {
    return pid > 0 && tid > 0 ? send_signal(pid, tid, number) : -EINVAL;
}

/* The host call wants the thread's process too, so each is tried, the caller's first. */
long sys_tkill(int tid, int number) {
    long result = sys_tgkill(current_process()->pid, tid, number);
    for (uint32_t slot = 0; result == -ESRCH && slot < atomic_load(&shared->process_extent);
         slot++) {
        union process_status status = process_status(slot);
        if (status.state == PROCESS_ALIVE && (int)status.pid != shared->housekeeper_pid) {
            result = sys_tgkill((int)status.pid, tid, number);
        }
    }
    return result;
}
