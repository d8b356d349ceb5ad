/* Signal frames on the program's stack, laid out as Linux does, and the return from them. */
#include "process/interruption.h"
#include "ptrace/stops.h"
#include "segment_bases.h"
#include "signals/signals.h"
#include "signals/vectors.h"
#include "trace/trace.h"

enum {
    TRAP_DIRECTION_RESUME_FLAGS = 0x10500,
    SMALLEST_SIGNAL_STACK = 2048,
};

long gate_restore_context(const struct signal_context *context, const struct thread *thread);

static bool is_on_signal_stack(const struct thread *thread, uintptr_t rsp) {
    const stack_t *stack = &thread->signal_stack;
    return !((unsigned)stack->ss_flags & STACK_AUTO_DISARM) && rsp > (uintptr_t)stack->ss_sp &&
           rsp - (uintptr_t)stack->ss_sp <= stack->ss_size;
}

stack_t signal_stack_describe(uintptr_t rsp) {
    const struct thread *thread = current_thread();
    stack_t stack = thread->signal_stack;
    if (stack.ss_size == 0) {
        stack.ss_flags |= SS_DISABLE;
    } else if (is_on_signal_stack(thread, rsp)) {
        stack.ss_flags |= SS_ONSTACK;
    }
    return stack;
}

long signal_stack_change(const stack_t *stack, uintptr_t rsp) {
    struct thread *thread = current_thread();
    int disarm = (int)((unsigned)stack->ss_flags & STACK_AUTO_DISARM);
    int mode = stack->ss_flags & ~disarm;
    if (is_on_signal_stack(thread, rsp)) {
        return -EPERM;
    }
    if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE) {
        return -EINVAL;
    }
    if (mode != SS_DISABLE && stack->ss_size < SMALLEST_SIGNAL_STACK) {
        return -ENOMEM;
    }
    thread->signal_stack = mode == SS_DISABLE ? (stack_t){0} : *stack;
    thread->signal_stack.ss_flags = disarm;
    return 0;
}

/* Returns the frame's address, or 0 if the stack has no room for it. */
static guest_ptr push_frame(struct thread *thread, const struct signal_action *action,
                            struct signal_frame *frame) {
    const stack_t *stack = &thread->signal_stack;
    uintptr_t rsp = frame->context.registers.rsp;
    bool uses_signal_stack = is_on_signal_stack(thread, rsp);
    guest_ptr top = rsp - RED_ZONE;
    if (action->flags & SA_ONSTACK && stack->ss_size && !uses_signal_stack) {
        top = (uintptr_t)stack->ss_sp + stack->ss_size;
        uses_signal_stack = true;
    }
    uintptr_t state = frame->context.vector_state;
    size_t state_size = vector_state_size(state);
    frame->context.vector_state = (top - state_size) & ~(uintptr_t)63;
    guest_ptr address = ((frame->context.vector_state - sizeof *frame) & ~(uintptr_t)15) - 8;
    if ((uses_signal_stack && address <= (uintptr_t)stack->ss_sp) ||
        copy_out(frame->context.vector_state, (const void *)state, state_size) < 0 ||
        copy_out(address, frame, sizeof *frame) < 0) {
        return 0;
    }
    return address;
}

static bool enter_handler(struct thread *thread, int number, const siginfo_t *info,
                          struct signal_context *context) {
    struct signal_action action = thread->process->actions[number];
    struct signal_frame frame = {action.restorer, *context, *info};
    frame.context.stack = thread->signal_stack;
    frame.context.stack.ss_flags |= thread->signal_stack.ss_size ? 0 : SS_DISABLE;
    frame.context.mask = thread->must_restore_mask ? thread->saved_mask : thread->mask;
    guest_ptr address =
        action.flags & ACTION_HAS_RESTORER ? push_frame(thread, &action, &frame) : 0;
    if (!address) {
        return false;
    }
    if ((unsigned)thread->signal_stack.ss_flags & STACK_AUTO_DISARM) {
        thread->signal_stack = (stack_t){0};
    }
    if (action.flags & SA_RESETHAND) {
        struct signal_action reset = action;
        reset.handler = HANDLER_DEFAULT;
        signals_set_action(number, &reset);
    }
    thread->mask |= action.mask | (action.flags & SA_NODEFER ? 0 : SIGNAL_BIT(number));

    struct registers *registers = &context->registers;
    registers->rip = action.handler;
    registers->rsp = address;
    registers->rdi = (uint64_t)number;
    registers->rsi = address + offsetof(struct signal_frame, info);
    registers->rdx = address + offsetof(struct signal_frame, context);
    registers->rax = 0;
    registers->flags &= ~(uint64_t)TRAP_DIRECTION_RESUME_FLAGS;
    context->vector_state =
        0; /* The kernel then resets the vector registers, as for any handler. */
    return true;
}

static bool can_handle(const struct thread *thread, int number) {
    return thread->process->actions[number].handler > HANDLER_IGNORE &&
           !(thread->mask & SIGNAL_BIT(number));
}

static void run_handler(struct thread *thread, const siginfo_t *info,
                        struct signal_context *context) {
    siginfo_t fault = {.si_signo = SIGSEGV, .si_code = SI_KERNEL};
    if (enter_handler(thread, info->si_signo, info, context)) {
        return;
    }
    if (info->si_signo == SIGSEGV || !can_handle(thread, SIGSEGV) ||
        !enter_handler(thread, SIGSEGV, &fault, context)) {
        signal_die(SIGSEGV);
    }
}

/* Does the kernel's part, for a signal that came to the runtime or whose action has changed. */
static void act_without_handler(struct thread *thread, const siginfo_t *info,
                                struct signal_context *context) {
    const uint64_t harmless =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH);
    const uint64_t faults = SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGTRAP);
    int number = info->si_signo;
    bool is_fault = faults & SIGNAL_BIT(number) && info->si_code > 0;
    bool is_ignored = thread->process->actions[number].handler == HANDLER_IGNORE;
    if (harmless & SIGNAL_BIT(number) || (is_ignored && !is_fault)) {
        return;
    }
    if (!(STOP_SIGNALS & SIGNAL_BIT(number))) {
        stop_before_end(number, true, context);
        signal_die(number);
    }
    if (!stop_of_group(number, context)) {
        signal_stop(number);
    }
}

void signal_deliver(const siginfo_t *arrived, struct signal_context *context) {
    struct thread *thread = current_thread();
    siginfo_t info = *arrived;
    if (is_nudge(arrived)) {
        info.si_signo = 0;
    } else if (trace_is_on) {
        trace_note_signal(info.si_signo, &info);
    }
    stop_for_signal(&info, context);
    int number = info.si_signo;
    if (number && number != arrived->si_signo && thread->mask & SIGNAL_BIT(number)) {
        signal_raise(number); /* The tracer has chosen one that is blocked. */
        number = 0;
    }
    const struct signal_action *action = &thread->process->actions[number];
    if (number && action->handler > HANDLER_IGNORE) {
        interruption_settle(thread, &context->registers, action);
        run_handler(thread, &info, context);
    } else {
        if (number) {
            act_without_handler(thread, &info, context);
        }
        interruption_settle(thread, &context->registers, NULL);
        thread->mask = thread->must_restore_mask ? thread->saved_mask : thread->mask;
    }
    thread->must_restore_mask = false;
    context->mask = thread->mask & ~RUNTIME_SIGNALS;
}

long sys_rt_sigreturn(void) {
    struct thread *thread = current_thread();
    struct signal_context context;
    if (copy_in(&context, thread->registers.rsp, sizeof context) < 0) {
        signal_die(SIGSEGV);
    }
    uint64_t handler_mask = thread->mask;
    stack_t handler_stack = thread->signal_stack;
    thread->mask = context.mask & ~UNBLOCKABLE_SIGNALS;
    signal_stack_change(&context.stack, thread->registers.rsp);
    context.mask &= ~RUNTIME_SIGNALS;
    context.stack =
        (stack_t){.ss_sp = block_of(thread)->signal_stack, .ss_size = SIGNAL_STACK_SIZE};
    if (thread->is_watched) {
        stop_at_exit(&context);
    }
    signals_release_held_back();

    /* This comes back only if another signal has to be delivered first. */
    gs_give_to_program(thread);
    long result = gate_restore_context(&context, thread);
    gs_take_from_program(thread);
    thread->mask = handler_mask;
    thread->signal_stack = handler_stack;
    return result;
}
