/* The one handler that the kernel knows. It runs on the runtime's signal stack. */
#include "ptrace/remote_memory.h"
#include "segment_bases.h"
#include "signals/signals.h"
#include "signals/uprobes.h"

#include <linux/audit.h>

extern const char syscall_entry_from_monitor[], syscall_entry_checked[];
extern const char exit_start[], exit_end[], deliver_pending_trap[];
extern const char interruptible_start[], interruptible_end[], interruptible_abort[];
extern const char restore_start[], restore_abort[], guarded_fault[];
extern const char __ehdr_start[], etext[]; // NOLINT(bugprone-reserved-identifier): the linker's

static bool is_between(uintptr_t address, const void *start, const void *end) {
    return address >= (uintptr_t)start && address < (uintptr_t)end;
}

/* The stack tells when the runtime has called the vDSO. */
static bool is_inside_runtime(struct thread *thread, const struct registers *registers) {
    return is_between(registers->rip, __ehdr_start, etext) ||
           is_between(registers->rsp, block_of(thread), thread);
}

static void resume_program(struct thread *thread, struct signal_context *context) {
    context->registers = thread->registers;
    context->registers.rcx = thread->registers.rip;
    context->registers.r11 = thread->registers.flags;
}

static void handle_trap(struct thread *thread, const siginfo_t *info,
                        struct signal_context *context) {
    struct registers *registers = &context->registers;
    if (registers->rip == (uintptr_t)deliver_pending_trap) {
        thread->pending = 0;
        resume_program(thread, context);
        signal_deliver(&thread->pending_info, context);
    } else if (info->si_arch != AUDIT_ARCH_X86_64) {
        registers->rax = (uint64_t)-ENOSYS;
    } else if (is_inside_runtime(thread, registers)) {
        /* The vDSO has no clock of its own on this host. */
        registers->rax = (uint64_t)host((long)registers->rax, registers->rdi, registers->rsi);
    } else if (!uprobe_start_step(thread, context)) {
        /* Served after this handler returns, on the same path as a patched call. */
        thread->trapped = true;
        registers->rcx = registers->rip;
        registers->rip = (uintptr_t)syscall_entry_checked;
    }
}

static void handle_fault(struct thread *thread, int number, const siginfo_t *info,
                         struct signal_context *context) {
    if (is_between(context->registers.rip, (const void *)guarded_copy, guarded_fault)) {
        context->registers.rip = (uintptr_t)guarded_fault;
    } else if (is_between(context->registers.rip, syscall_entry_from_monitor,
                          syscall_entry_checked)) {
        /* GS was the program's: see check_gs in entry.S. */
        context->registers.rcx = context->registers.r11;
        context->registers.rip = (uintptr_t)syscall_entry_checked;
    } else if (is_inside_runtime(thread, &context->registers) ||
               thread->mask & SIGNAL_BIT(number) ||
               thread->process->actions[number].handler == HANDLER_IGNORE) {
        signal_die(number);
    } else {
        signal_deliver(info, context);
    }
}

static void defer(struct thread *thread, int number, const siginfo_t *info,
                  struct signal_context *context) {
    struct registers *registers = &context->registers;
    thread->pending_info = *info;
    thread->pending = number;
    context->mask |= ~RUNTIME_SIGNALS;
    if (is_between(registers->rip, interruptible_start, interruptible_end)) {
        registers->rip = (uintptr_t)interruptible_abort;
    } else if (is_between(registers->rip, restore_start, restore_abort)) {
        registers->rip = (uintptr_t)restore_abort;
    }
}

static bool is_in_handler(struct thread *thread, const struct registers *registers) {
    return is_between(registers->rsp, block_of(thread), block_of(thread)->stack);
}

/* Does the kernel's part for one of the runtime's own signals, when someone has sent it. */
static bool is_deliverable(struct thread *thread, int number, const struct registers *registers) {
    guest_ptr handler = thread->process->actions[number].handler;
    bool is_busy = thread->pending || is_in_handler(thread, registers);
    if (thread->mask & SIGNAL_BIT(number) || (is_busy && handler > HANDLER_IGNORE)) {
        thread->held_back |= SIGNAL_BIT(number);
        return false;
    }
    if (handler == HANDLER_DEFAULT && (is_busy || !thread->is_watched)) {
        signal_die(number);
    }
    return handler != HANDLER_IGNORE;
}

/* Returns false if the nudge needs no delivery of its own, or not now. */
static bool accepts_nudge(struct thread *thread, struct signal_context *context) {
    if (is_in_handler(thread, &context->registers)) {
        /* It stays blocked until the interrupted handler returns, and then comes again. */
        uint64_t signal = SIGNAL_BIT(SIGBUS);
        host(SYS_rt_sigprocmask, SIG_BLOCK, &signal, NULL, sizeof signal);
        context->mask |= signal;
        signals_nudge(thread->process->pid, thread->tid);
        return false;
    }
    remote_memory_serve();
    return !thread->pending;
}

static void handle_signal(struct thread *thread, int number, siginfo_t *info,
                          struct signal_context *context) {
    if (number == SIGSYS && info->si_code == TRAP_BY_USER_DISPATCH) {
        handle_trap(thread, info, context);
        return;
    }
    if ((number == SIGSEGV || number == SIGBUS) && info->si_code > 0) {
        handle_fault(thread, number, info, context);
        return;
    }
    if (number == SIGTRAP && uprobe_end_step(thread, info, context)) {
        return;
    }
    if (is_nudge(info)) {
        if (!accepts_nudge(thread, context)) {
            return;
        }
    } else if (RUNTIME_SIGNALS & SIGNAL_BIT(number) &&
               !is_deliverable(thread, number, &context->registers)) {
        return;
    }
    signal_complete_info(info);
    if (is_between(context->registers.rip, exit_start, exit_end)) {
        resume_program(thread, context);
        signal_deliver(info, context);
    } else if (is_inside_runtime(thread, &context->registers)) {
        defer(thread, number, info, context);
    } else {
        signal_deliver(info, context);
    }
}

/* GS may be the program's, so the thread is found by the stack that this runs on. */
void signal_entry(int number, siginfo_t *info, struct signal_context *context) {
    struct thread *thread = &((struct thread_block *)context->stack.ss_sp)->thread;
    const struct registers *registers = &context->registers;
    bool was_programs = gs_take_from_program(thread);
    if (!is_inside_runtime(thread, registers)) {
        thread->has_program_gs = was_programs;
    }
    handle_signal(thread, number, info, context);
    bool starts_call = registers->rip == (uintptr_t)syscall_entry_checked;
    if (!is_inside_runtime(thread, registers) || (was_programs && !starts_call)) {
        gs_give_to_program(thread);
    }
}
