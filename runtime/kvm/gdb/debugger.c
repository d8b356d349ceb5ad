#include "kvm/gdb/debugger.h"

#include "ipc/pinned_fds.h"
#include "kvm/gdb/breakpoints.h"
#include "kvm/gdb/session.h"
#include "kvm/gdb/wire.h"
#include "kvm/loader.h"
#include "kvm/lock.h"
#include "kvm/signals.h"

#include <limits.h>
#include <linux/futex.h>

enum {
    STOP_POLL_NANOS = 200 * 1000
};

/* Held for as long as the program is stopped. A thread enters the program only under it. */
static struct lock stop_lock;
static _Atomic uint32_t resumptions;
static bool is_at_start;

static void stop_others(void) {
    for (struct thread *thread = all_threads; thread; thread = thread->next) {
        if (thread->in_use && thread->watched.place == IN_PROGRAM) {
            thread->watched.is_called = true;
            signals_send(thread, SIGSYS);
        }
    }
    for (const struct thread *thread = all_threads; thread; thread = thread->next) {
        while (thread->in_use && thread->watched.place == IN_PROGRAM) {
            host(SYS_futex, &thread->watched.place, FUTEX_WAIT_PRIVATE, IN_PROGRAM,
                 &(struct timespec){.tv_nsec = STOP_POLL_NANOS});
        }
    }
}

static void stop_program(struct thread *thread, struct stop *stop) {
    stop_others();
    wire_watch(false);
    if (!session_serve(thread, stop)) {
        breakpoints_clear();
        thread->process->is_debugged = false;
    }
    wire_watch(thread->process->is_debugged);
    resumptions++;
    host(SYS_futex, &resumptions, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void stop_while_interrupted(struct thread *thread) {
    while (thread->process->is_debugged && wire_was_interrupted()) {
        stop_program(thread, &(struct stop){.kind = STOP_SIGNAL, .number = SIGINT});
    }
}

/* GDB may have changed its mind while another thread's stop came first. */
static bool is_wanted(const struct thread *thread, const struct stop *stop) {
    switch (stop->kind) {
    case STOP_NONE:
        return false;
    case STOP_BREAKPOINT:
        return breakpoint_exists(thread->watched.registers.rip);
    case STOP_STEP:
        return thread->watched.course == COURSE_STEP;
    default:
        return true;
    }
}

static bool try_to_go_on(struct thread *thread, struct stop *stop) {
    HOLD(stop_lock);
    struct watched *watched = &thread->watched;
    if (thread->process->is_debugged && watched->course != COURSE_STAY) {
        if (is_wanted(thread, stop)) {
            stop_program(thread, stop);
        }
        stop->kind = STOP_NONE;
    }
    stop_while_interrupted(thread);
    bool is_debugged = thread->process->is_debugged;
    if (is_debugged && watched->course == COURSE_STAY) {
        return false;
    }
    thread->vcpu.steps = is_debugged && watched->course == COURSE_STEP;
    watched->place = IN_PROGRAM;
    return true;
}

static void note_place(struct thread *thread, const struct registers *registers, enum place place) {
    thread->watched.registers = *registers;
    thread->watched.fs_base = vcpu_bases(&thread->vcpu).fs;
    thread->watched.has_run = true;
    thread->watched.place = place;
}

/* Reports the stop, if there is one, and waits until GDB lets this thread run. */
static void park(struct thread *thread, struct registers *registers, struct stop *stop) {
    note_place(thread, registers, PARKED);
    for (uint32_t seen = resumptions; !try_to_go_on(thread, stop); seen = resumptions) {
        host(SYS_futex, &resumptions, FUTEX_WAIT_PRIVATE, seen);
    }
    *registers = thread->watched.registers;
    vcpu_set_registers(&thread->vcpu, registers);
}

static void enter_program(struct thread *thread, struct registers *registers) {
    struct watched *watched = &thread->watched;
    struct stop stop = {.kind = watched->course == COURSE_STEP ? STOP_STEP : STOP_NONE};
    if (is_at_start) {
        stop.kind = STOP_START;
        is_at_start = false;
    } else if (watched->is_in_syscall && session_catches(watched->syscall)) {
        stop = (struct stop){.kind = STOP_SYSCALL_RETURN, .number = watched->syscall};
    }
    park(thread, registers, &stop);
    watched->is_in_syscall = false;
}

long debugger_attach(struct thread *thread, const struct guest_call *call) {
    /* Without a debugger, KVM's device holds the socket's number too. */
    bool has_socket = host(SYS_ioctl, DEBUGGER_FD, KVM_GET_API_VERSION, 0) < 0;
    bool is_first_program = call->arguments[2];
    if (!has_socket || thread->watched.has_run) {
        return 0;
    }
    wire_watch(true);
    if (is_first_program || !wire_was_interrupted()) { /* as it is once GDB has left */
        session_start(call->arguments[0], call->arguments[1], is_first_program);
        thread->process->is_debugged = true;
        is_at_start = true;
    }
    return 0;
}

bool debugger_return_to_program(struct thread *thread, guest_ptr registers) {
    struct registers saved;
    if (!thread->process->is_debugged || guest_read(&saved, registers, sizeof saved) < 0) {
        return false;
    }
    saved.rcx = saved.rip;
    saved.r11 = saved.flags;
    enter_program(thread, &saved);
    return true;
}

void debugger_after_signal_return(struct thread *thread) {
    if (thread->process->is_debugged) {
        struct registers registers = vcpu_registers(&thread->vcpu);
        if (!is_in_runtime(registers.rip)) {
            enter_program(thread, &registers);
        }
    }
}

void debugger_leave_program(struct thread *thread, const struct registers *registers) {
    if (thread->watched.place == IN_PROGRAM) {
        thread->vcpu.steps = false;
        note_place(thread, registers, IN_RUNTIME);
    }
}

static bool is_abort(const struct thread *thread, const struct registers *call) {
    uint64_t tid = (uint64_t)thread->tid;
    return (call->rax == SYS_tgkill && call->rsi == tid && call->rdx == SIGABRT) ||
           (call->rax == SYS_tkill && call->rdi == tid && call->rsi == SIGABRT);
}

/* The kernel would end the process unseen, so GDB is told first, as if the call had been made. */
static bool lets_abort(struct thread *thread, const struct registers *call) {
    struct registers after = *call;
    after.rax = 0;
    struct stop stop = {.kind = STOP_FAULT, .number = SIGABRT};
    park(thread, &after, &stop);
    return stop.is_passed_on || !thread->process->is_debugged;
}

bool debugger_enter_syscall(struct thread *thread, struct registers *registers) {
    struct watched *watched = &thread->watched;
    if (thread->process->is_debugged && is_abort(thread, registers) &&
        !lets_abort(thread, registers)) {
        return false;
    }
    watched->is_in_syscall = true;
    watched->syscall = registers->rax;
    if (thread->process->is_debugged && session_catches(watched->syscall)) {
        park(thread, registers,
             &(struct stop){.kind = STOP_SYSCALL_ENTRY, .number = watched->syscall});
    }
    debugger_leave_program(thread, registers);
    return true;
}

bool debugger_takes_fault(struct thread *thread, const siginfo_t *info) {
    if (!thread->process->is_debugged || thread->watched.place != IN_PROGRAM) {
        return false;
    }
    struct registers registers = vcpu_registers(&thread->vcpu);
    struct stop stop = {.kind = STOP_FAULT, .number = (uint64_t)info->si_signo};
    if (info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE && thread->vcpu.steps) {
        stop.kind = STOP_STEP;
    } else if (info->si_signo == SIGTRAP && breakpoint_exists(registers.rip - 1)) {
        stop.kind = STOP_BREAKPOINT;
        registers.rip--;
    }
    park(thread, &registers, &stop);
    return !stop.is_passed_on;
}

bool debugger_sent(struct thread *thread, const siginfo_t *info) {
    return (info->si_code == SENT_TO_THREAD &&
            atomic_exchange(&thread->watched.is_called, false)) ||
           (info->si_code == SI_SIGIO && info->si_fd == DEBUGGER_FD);
}

void debugger_answer_call(struct thread *thread) {
    if (thread->watched.place == IN_PROGRAM) {
        struct registers registers = vcpu_registers(&thread->vcpu);
        park(thread, &registers, &(struct stop){.kind = STOP_NONE});
    } else {
        HOLD(stop_lock);
        stop_while_interrupted(thread);
    }
}

void debugger_leave_child(struct thread *thread) {
    breakpoints_clear();
    stop_lock = (struct lock){0};
    thread->process->is_debugged = false;
    thread->watched = (struct watched){0};
}

void debugger_lend_memory(const struct thread *thread, bool is_lent) {
    if (thread->process->is_debugged) {
        HOLD(stop_lock);
        breakpoints_lift(is_lent);
    }
}

void debugger_expect_exec(const struct thread *thread, bool is_expected) {
    if (thread->process->is_debugged) {
        HOLD(stop_lock);
        wire_watch(!is_expected);
    }
}
