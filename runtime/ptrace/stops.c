#include "ptrace/stops.h"

#include "process/slots.h"
#include "ptrace/links.h"
#include "ptrace/registers.h"
#include "ptrace/remote_memory.h"
#include "signals/signals.h"
#include "signals/vectors.h"

#include <linux/futex.h>
#include <linux/ptrace.h>
#include <linux/sched.h>

enum {
    MARK_OF_CALL = 0x80,
    EVENT_SHIFT = 8,
};

static struct tracee *own_record(void) {
    return tracee_at(current_thread()->slot);
}

static bool is_self_traced(void) {
    return is_traced(current_thread()->slot);
}

static siginfo_t describe_trap(int code) {
    siginfo_t info = {.si_signo = code & ~MARK_OF_CALL & 0xff, .si_code = code};
    info.si_pid = current_thread()->tid;
    return info;
}

static void announce(struct tracee *tracee) {
    atomic_store(&tracee->state, TRACEE_STOPPED);
    uint32_t tracer = atomic_load(&tracee->tracer); /* See link_break. */
    if (tracer) {
        tracer_notify(tracer, current_thread()->tid, CLD_TRAPPED, tracee->stop.info.si_signo);
    } else {
        atomic_store(&tracee->state, TRACEE_RUNNING);
    }
}

/* The process stops for real, so that its parent and its other threads see it. */
static void listen_for_sigcont(struct tracee *tracee) {
    uint64_t pending = 0;
    host(SYS_rt_sigpending, &pending, sizeof pending);
    if (!(pending & SIGNAL_BIT(SIGCONT))) {
        signal_raise(SIGSTOP);
    }
    if (atomic_load(&tracee->state) == TRACEE_LISTENING) {
        tracee->stop.code = SIGTRAP | PTRACE_EVENT_STOP << EVENT_SHIFT;
        tracee->stop.info = describe_trap(tracee->stop.code);
        announce(tracee);
    }
}

static void wait_for_tracer(struct tracee *tracee) {
    for (;;) {
        uint32_t bell = atomic_load(&tracee->bell);
        uint32_t state = atomic_load(&tracee->state);
        remote_memory_serve();
        if (state == TRACEE_RUNNING) {
            return;
        }
        if (state == TRACEE_LISTENING) {
            listen_for_sigcont(tracee);
        } else {
            host(SYS_futex, &tracee->bell, FUTEX_WAIT, bell, NULL);
        }
    }
}

/* Without a context, the program's registers are those that the current call has saved. */
static struct stop *stop(enum stop_kind kind, int code, const siginfo_t *info,
                         struct signal_context *context) {
    struct thread *thread = current_thread();
    struct tracee *tracee = own_record();
    struct stop *shown = &tracee->stop;
    struct vector_state vectors = {0};
    if (!context) {
        vectors_save(&vectors);
    }
    shown->kind = kind;
    shown->code = code;
    shown->signal = kind == STOP_FOR_SIGNAL ? code : 0;
    shown->info = info ? *info : describe_trap(code);
    shown->mask = thread->mask;
    shown->vectors = context ? context->vector_state : (guest_ptr)&vectors;
    shown->vector_size = context ? vector_state_size(context->vector_state) : sizeof vectors;
    registers_show(&shown->registers, context);
    atomic_fetch_and(&tracee->wanted, ~(uint32_t)WANTS_INTERRUPT); /* Any stop will do for it. */
    announce(tracee);
    wait_for_tracer(tracee);
    registers_take(&shown->registers, context);
    return shown;
}

/* Outside a signal's own stop, one that the tracer passes is sent as any other. */
static void stop_and_send(enum stop_kind kind, int code, struct signal_context *context) {
    int number = stop(kind, code, NULL, context)->signal;
    if (number && kind != STOP_FOR_EVENT && kind != STOP_OF_GROUP) {
        signal_raise(number);
    }
}

static void stop_for_event(int event, uint64_t message, struct signal_context *context) {
    own_record()->message = message;
    stop_and_send(STOP_FOR_EVENT, SIGTRAP | event << EVENT_SHIFT, context);
}

static bool is_event_wanted(int event) {
    return is_self_traced() && own_record()->options & 1U << event;
}

static int code_of_call(void) {
    return SIGTRAP | (own_record()->options & PTRACE_O_TRACESYSGOOD ? MARK_OF_CALL : 0);
}

bool stop_at_entry(void) {
    struct thread *thread = current_thread();
    if (!is_self_traced()) {
        return true;
    }
    own_record()->is_in_call = true;
    if (!own_record()->stops_at_calls) {
        return true;
    }
    thread->registers.rax = (uint64_t)-ENOSYS;
    own_record()->message = PTRACE_EVENTMSG_SYSCALL_ENTRY;
    stop_and_send(STOP_AT_ENTRY, code_of_call(), NULL);
    if (thread->syscall < 0) {
        return false;
    }
    thread->registers.rax = (uint64_t)thread->syscall;
    return true;
}

void stop_at_exit(struct signal_context *context) {
    if (!is_self_traced() || !own_record()->is_in_call) {
        return;
    }
    own_record()->is_in_call = false;
    if (own_record()->stops_at_calls) {
        own_record()->message = PTRACE_EVENTMSG_SYSCALL_EXIT;
        stop_and_send(STOP_AT_EXIT, code_of_call(), context);
    }
}

bool stop_of_group(int number, struct signal_context *context) {
    if (!is_self_traced()) {
        return false;
    }
    int event = own_record()->is_seized ? PTRACE_EVENT_STOP : 0;
    stop_and_send(STOP_OF_GROUP, number | event << EVENT_SHIFT, context);
    return true;
}

static void show_signal(siginfo_t *info, struct signal_context *context) {
    if (!is_self_traced()) {
        return;
    }
    const struct stop *answer = stop(STOP_FOR_SIGNAL, info->si_signo, info, context);
    *info = answer->info;
    if (answer->signal != info->si_signo) {
        *info = (siginfo_t){.si_signo = answer->signal, .si_code = SI_USER};
        info->si_pid = thread_record_at(ticket_slot(own_record()->tracer))->tid;
    }
}

static void show_sigstop(struct signal_context *context) {
    siginfo_t info = {.si_signo = SIGSTOP, .si_code = SI_USER};
    show_signal(&info, context);
    if (info.si_signo && (info.si_signo != SIGSTOP || !stop_of_group(SIGSTOP, context))) {
        signal_raise(info.si_signo);
    }
}

static void watch_if_traced(void) {
    if (is_self_traced()) {
        current_thread()->is_watched = true;
        signals_take_all();
        processes_watch_closely();
    }
}

void stop_for_signal(siginfo_t *info, struct signal_context *context) {
    if (!atomic_load(&tables()->is_ptrace_used)) {
        return;
    }
    watch_if_traced();
    uint32_t wanted = atomic_exchange(&own_record()->wanted, 0);
    if (wanted & WANTS_INTERRUPT && is_self_traced()) {
        stop_for_event(PTRACE_EVENT_STOP, 0, context);
    }
    if (wanted & WANTS_SIGSTOP) {
        show_sigstop(context);
    }
    if (info->si_signo) {
        show_signal(info, context);
    }
}

static int event_of_clone(uint64_t flags) {
    if (flags & CLONE_VFORK) {
        return PTRACE_EVENT_VFORK;
    }
    return (flags & CSIGNAL) == SIGCHLD ? PTRACE_EVENT_FORK : PTRACE_EVENT_CLONE;
}

static bool is_clone_reported(uint64_t flags) {
    return !(flags & CLONE_UNTRACED) && is_event_wanted(event_of_clone(flags));
}

void tracee_prepare_child(uint32_t child_slot, uint64_t clone_flags) {
    if (is_clone_reported(clone_flags) || (clone_flags & CLONE_PTRACE && is_self_traced())) {
        const struct tracee *parent = own_record();
        struct tracee settings = {.tracer = parent->tracer,
                                  .options = parent->options,
                                  .is_seized = parent->is_seized,
                                  .wanted = parent->is_seized ? WANTS_INTERRUPT : WANTS_SIGSTOP};
        link_make(child_slot, &settings);
    }
}

void tracee_start(void) {
    if (is_self_traced()) {
        thread_nudge(current_thread()->slot);
    }
}

/* The kernel holds a vfork's parent until the child is done, so both events come after that. */
void stop_after_clone(uint64_t clone_flags, int child_tid) {
    if (is_clone_reported(clone_flags)) {
        thread_find(child_tid); /* The tracer may name it at once, so it must have noted its ID. */
        stop_for_event(event_of_clone(clone_flags), (uint64_t)child_tid, NULL);
    }
    if (clone_flags & CLONE_VFORK && is_event_wanted(PTRACE_EVENT_VFORK_DONE)) {
        stop_for_event(PTRACE_EVENT_VFORK_DONE, (uint64_t)child_tid, NULL);
    }
}

void stop_after_exec(int former_tid) {
    watch_if_traced();
    if (is_event_wanted(PTRACE_EVENT_EXEC)) {
        stop_for_event(PTRACE_EVENT_EXEC, (uint64_t)former_tid, NULL);
    } else if (is_self_traced() && !own_record()->is_seized) {
        signal_raise(SIGTRAP);
    }
    stop_at_exit(NULL);
}

void stop_before_end(int status, bool is_whole_process, struct signal_context *context) {
    struct process_record *record = current_process()->record;
    if (is_event_wanted(PTRACE_EVENT_EXIT)) {
        stop_for_event(PTRACE_EVENT_EXIT, (uint64_t)status, context);
    }
    if (is_whole_process) {
        record->end_status = status;
        record->has_end_status = true;
    } else if (is_self_traced()) {
        own_record()->exit_status = status;
        own_record()->has_exited = true;
    }
}
