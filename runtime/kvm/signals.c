#include "kvm/signals.h"

#include "kvm/gdb/debugger.h"
#include "kvm/lock.h"

extern const char host_call_checking[], host_call_made[], host_call_not_started[];
void host_signal_return(void);

static const uint64_t every_signal = ~0ULL;

static void note_signal(int number, const siginfo_t *info, struct signal_context *context) {
    struct thread *thread = current_thread();
    if (number == SIGSYS && debugger_sent(thread, info)) {
        thread->attention |= DEBUGGER_CALLS;
    } else {
        /* If this is a fault of the monitor's own, it comes again while blocked, and so kills. */
        thread->arrival = *info;
        thread->attention |= SIGNAL_ARRIVED;
        context->mask = every_signal;
    }
    thread->vcpu.run->immediate_exit = 1;
    uint64_t *rip = &context->registers.rip;
    if (*rip >= (uintptr_t)host_call_checking && *rip < (uintptr_t)host_call_made) {
        *rip = (uintptr_t)host_call_not_started;
    }
}

static long tell_kernel(int number, const struct signal_action *guest) {
    struct signal_action action = {.handler = guest->handler,
                                   .flags = guest->flags & (SA_NOCLDSTOP | SA_NOCLDWAIT)};
    if (guest->handler > HANDLER_IGNORE) {
        action.handler = (uintptr_t)note_signal;
        action.flags |= SA_SIGINFO | ACTION_HAS_RESTORER;
        action.restorer = (uintptr_t)host_signal_return;
        action.mask = every_signal;
    }
    return host(SYS_rt_sigaction, number, &action, NULL, sizeof action.mask);
}

void signals_start(struct thread *thread) {
    host(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &thread->mask, sizeof thread->mask);
}

/* The runtime keeps the program's actions itself, and never asks for an old one. */
long signals_set_action(const struct guest_call *call) {
    uint64_t number = call->arguments[0];
    struct signal_action action;
    if (number < 1 || number > SIGNAL_COUNT || call->arguments[2]) {
        return -EINVAL;
    }
    if (guest_read(&action, call->arguments[1], sizeof action) < 0) {
        return -EFAULT;
    }
    HOLD(memory_lock);
    long result = tell_kernel((int)number, &action);
    if (result == 0) {
        current_thread()->process->actions[number] = action;
    }
    return result;
}

long signals_set_mask(const struct guest_call *call) {
    struct thread *thread = current_thread();
    uint64_t how = call->arguments[0];
    uint64_t old = thread->mask;
    uint64_t mask;
    if (how > SIG_SETMASK) {
        return -EINVAL;
    }
    if (guest_read(&mask, call->arguments[1], sizeof mask) < 0) {
        return -EFAULT;
    }
    if (how != SIG_SETMASK) {
        mask = how == SIG_BLOCK ? old | mask : old & ~mask;
    }
    long result = host_if_calm(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    if (result < 0) {
        return result;
    }
    thread->mask = mask & ~UNBLOCKABLE_SIGNALS;
    return call->arguments[2] ? guest_write(call->arguments[2], &old, sizeof old) : 0;
}

long signals_set_stack(const struct guest_call *call) {
    return guest_read(&current_thread()->signal_stack, call->arguments[0], sizeof(stack_t));
}

long signals_hold(void) {
    return host_if_calm(SYS_rt_sigprocmask, SIG_SETMASK, &every_signal, NULL, sizeof every_signal);
}

void signals_release(void) {
    const uint64_t *mask = &current_thread()->mask;
    host(SYS_rt_sigprocmask, SIG_SETMASK, mask, NULL, sizeof *mask);
}

static _Noreturn void die_of(const struct thread *thread, int number) {
    uint64_t others = ~SIGNAL_BIT(number);
    for (;;) {
        tell_kernel(number, &(struct signal_action){.handler = HANDLER_DEFAULT});
        signals_send(thread, number);
        host(SYS_rt_sigprocmask, SIG_SETMASK, &others, NULL, sizeof others);
    }
}

static struct signal_action action_for(const struct thread *thread, int number) {
    HOLD(memory_lock);
    return thread->process->actions[number];
}

static bool can_run(const struct thread *thread, const struct signal_action *action, int number) {
    return action->handler > HANDLER_IGNORE && !(thread->mask & SIGNAL_BIT(number));
}

bool signals_can_handle(const struct thread *thread, int number) {
    struct signal_action action = action_for(thread, number);
    return can_run(thread, &action, number);
}

static void enter_handler(struct thread *thread, const struct signal_action *action,
                          const siginfo_t *info, struct fault fault) {
    if (!frame_push(thread, action, info, fault)) {
        die_of(thread, SIGSEGV);
    }
    thread->mask |= action->mask | (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(info->si_signo));
    thread->mask &= ~UNBLOCKABLE_SIGNALS;
}

void signals_deliver_arrival(struct thread *thread) {
    int number = thread->arrival.si_signo;
    struct signal_action action = action_for(thread, number);
    if (can_run(thread, &action, number)) {
        enter_handler(thread, &action, &thread->arrival, (struct fault){0});
    } else {
        /* The action or the mask has changed meanwhile, so the kernel decides again. */
        host(SYS_rt_tgsigqueueinfo, thread->process->pid, thread->tid, number, &thread->arrival);
    }
    thread->attention &= ~(uint32_t)SIGNAL_ARRIVED;
    signals_release();
}

bool signals_force(struct thread *thread, const siginfo_t *info, struct fault fault,
                   bool can_repeat) {
    host(SYS_rt_sigprocmask, SIG_SETMASK, &every_signal, NULL, sizeof every_signal);
    /* A step under a debugger takes no signal first. */
    if (can_repeat && thread->attention & SIGNAL_ARRIVED && !thread->vcpu.steps) {
        return false; /* The handler's mask would send it back to the kernel, without its details.
                       */
    }
    struct signal_action action = action_for(thread, info->si_signo);
    if (!can_run(thread, &action, info->si_signo)) {
        die_of(thread, info->si_signo);
    }
    enter_handler(thread, &action, info, fault);
    if (!(thread->attention & SIGNAL_ARRIVED)) {
        signals_release();
    }
    return true;
}

long signals_return(struct thread *thread) {
    long result = signals_hold();
    if (result < 0) {
        return result;
    }
    if (!frame_pop(thread)) {
        die_of(thread, SIGSEGV);
    }
    signals_release();
    return 0;
}
