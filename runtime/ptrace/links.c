#include "ptrace/links.h"

#include "process/credentials.h"
#include "process/slots.h"
#include "signals/descriptor.h"
#include "signals/signals.h"

#include <linux/futex.h>
#include <linux/ptrace.h>
#include <sys/wait.h>

static int pid_of(const struct thread_record *thread) {
    return (int)process_status(thread->process).pid;
}

uint32_t thread_slot_of(int tid) {
    const struct thread_record *thread = tid > 0 ? thread_find(tid) : NULL;
    bool is_alive = thread && process_status(thread->process).state != PROCESS_DEAD;
    return is_alive ? ticket_slot(atomic_load(&thread->ticket)) : 0;
}

static bool is_only(uint32_t id, struct id_set ids) {
    return id == ids.real && id == ids.effective && id == ids.saved;
}

bool may_inspect_process(uint32_t inspector_slot, uint32_t target_slot) {
    const struct credentials *inspector = &shared->credentials[inspector_slot];
    const struct credentials *target = &shared->credentials[target_slot];
    if (inspector_slot == target_slot || inspector->user.effective == 0) {
        return true;
    }
    return is_only(inspector->user.real, target->user) &&
           is_only(inspector->group.real, target->group) &&
           !process_record_at(target_slot)->is_undumpable;
}

long link_make(uint32_t thread_slot, const struct tracee *settings) {
    struct tracee *tracee = tracee_at(thread_slot);
    if (atomic_load(&tracee->tracer)) {
        return -EPERM;
    }
    atomic_store(&tables()->is_ptrace_used, true);
    tracee->options = settings->options;
    tracee->is_seized = settings->is_seized;
    tracee->stops_at_calls = false;
    tracee->has_exited = false;
    atomic_store(&tracee->wanted, settings->wanted);
    atomic_store(&tracee->tracer, settings->tracer);
    return 0;
}

void tracee_ring(struct tracee *tracee) {
    atomic_fetch_add(&tracee->bell, 1); /* The thread reads it before it reads its state. */
    host(SYS_futex, &tracee->bell, FUTEX_WAKE, 1);
}

/* A thread stores its state and then reads its tracer. This does the same in reverse. */
void link_break(uint32_t thread_slot) {
    struct tracee *tracee = tracee_at(thread_slot);
    atomic_store(&tracee->tracer, 0);
    atomic_store(&tracee->state, TRACEE_RUNNING);
    tracee_ring(tracee);
}

void thread_nudge(uint32_t thread_slot) {
    const struct thread_record *thread = thread_record_at(thread_slot);
    signals_nudge(pid_of(thread), thread->tid);
}

/* A thread sets `waits_for_children` and then looks at the records, which were written before. */
void tracer_notify(uint32_t tracer, int tid, int code, int status) {
    const struct thread_record *notified = thread_record_at(ticket_slot(tracer));
    siginfo_t info = {.si_signo = SIGCHLD, .si_errno = code, .si_code = SENT_AS_KERNEL};
    info.si_pid = tid;
    info.si_uid = current_credentials()->user.real;
    info.si_status = status;
    host(SYS_rt_tgsigqueueinfo, pid_of(notified), notified->tid, SIGCHLD, &info);
    signal_descriptors_raise();
    for (uint32_t slot = 1; slot < tables()->thread_pool.extent; slot++) {
        const struct thread_record *thread = thread_record_at(slot);
        if (thread->ticket && thread->process == notified->process &&
            atomic_load(&thread->waits_for_children)) {
            thread_nudge(slot);
        }
    }
}

static int final_status(const struct tracee *tracee, const struct thread_record *thread) {
    const struct process_record *process = process_record_at(thread->process);
    if (tracee->has_exited) {
        return tracee->exit_status;
    }
    if (thread->killed) {
        return W_EXITCODE(0, 0);
    }
    return process->has_end_status ? process->end_status : W_EXITCODE(0, SIGKILL);
}

/* The kernel tells a parent of its child's end, and a thread that executes takes the first's ID. */
static bool is_end_to_report(uint32_t tracer, const struct thread_record *thread) {
    uint32_t tracers_process = thread_record_at(ticket_slot(tracer))->process;
    if (!thread->tid || thread->tid != pid_of(thread)) {
        return thread->tid != 0;
    }
    return !thread->killed && process_parent(thread->process) != (int)tracers_process;
}

static struct tracee_end *find_free_end(void) {
    struct tracing *tracing = &tables()->tracing;
    for (uint32_t i = 0; i < tracing->end_extent; i++) {
        if (!tracing->ends[i].tracer) {
            return &tracing->ends[i];
        }
    }
    return tracing->end_extent < MAX_THREADS ? &tracing->ends[tracing->end_extent++] : NULL;
}

static void report_end(uint32_t tracer, const struct thread_record *thread, int status) {
    struct tracee_end *end = is_end_to_report(tracer, thread) ? find_free_end() : NULL;
    if (end) {
        *end = (struct tracee_end){.order = tables()->tracing.end_count++,
                                   .tid = thread->tid,
                                   .group = process_record_at(thread->process)->group,
                                   .status = status};
        end->tracer = tracer;
        tracer_notify(tracer, thread->tid, WIFEXITED(status) ? CLD_EXITED : CLD_KILLED,
                      WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    }
}

static void release_tracees_of(uint32_t tracer) {
    struct tracing *tracing = &tables()->tracing;
    for (uint32_t slot = 1; slot < tables()->thread_pool.extent; slot++) {
        if (atomic_load(&tracee_at(slot)->tracer) != tracer) {
            continue;
        }
        if (tracee_at(slot)->options & PTRACE_O_EXITKILL) {
            process_signal(pid_of(thread_record_at(slot)), SIGKILL);
            processes_expect_death();
        }
        link_break(slot);
    }
    for (uint32_t i = 0; i < tracing->end_extent; i++) {
        if (tracing->ends[i].tracer == tracer) {
            tracing->ends[i].tracer = 0;
        }
    }
}

void links_end(uint32_t thread_slot) {
    if (!atomic_load(&tables()->is_ptrace_used)) {
        return;
    }
    const struct thread_record *thread = thread_record_at(thread_slot);
    struct tracee *tracee = tracee_at(thread_slot);
    tables_lock();
    uint32_t tracer = atomic_load(&tracee->tracer);
    if (tracer) {
        report_end(tracer, thread, final_status(tracee, thread));
    }
    atomic_store(&tracee->tracer, 0);
    atomic_store(&tracee->state, TRACEE_RUNNING);
    atomic_store(&tracee->wanted, 0);
    tracee->is_in_call = false;
    release_tracees_of(atomic_load(&thread->ticket));
    atomic_store(&thread_record_at(thread_slot)->ticket, 0); /* Nobody can attach from now on. */
    tables_unlock();
}

bool tracee_takes_sigstop(int pid, int tid) {
    if (pid <= 0 || !atomic_load(&tables()->is_ptrace_used)) {
        return false;
    }
    uint32_t slot = thread_slot_of(tid ? tid : pid);
    if (!slot || pid_of(thread_record_at(slot)) != pid || !is_traced(slot)) {
        return false;
    }
    atomic_fetch_or(&tracee_at(slot)->wanted, WANTS_SIGSTOP);
    thread_nudge(slot);
    return true;
}
