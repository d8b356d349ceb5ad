#include "ptrace/waiting.h"

#include "process/credentials.h"
#include "ptrace/links.h"

static bool is_own_tracer(uint32_t tracer, int options) {
    if (!tracer || options & __WNOTHREAD) {
        return tracer == current_thread()->ticket;
    }
    return thread_record_at(ticket_slot(tracer))->process == current_process()->slot;
}

static bool is_selected(struct child_selector wanted, int tid, int group) {
    if (wanted.type == P_PGID) {
        return group == (wanted.id ? wanted.id : current_process()->record->group);
    }
    return wanted.type == P_ALL || tid == wanted.id;
}

static void describe(siginfo_t *info, int tid, int code, int status) {
    *info = (siginfo_t){.si_signo = SIGCHLD, .si_code = code};
    info->si_pid = tid;
    info->si_status = status;
}

static struct tracee_end *find_first_end(struct child_selector wanted, int options) {
    struct tracing *tracing = &tables()->tracing;
    struct tracee_end *first = NULL;
    for (struct tracee_end *end = tracing->ends; end < tracing->ends + tracing->end_extent; end++) {
        if (is_own_tracer(end->tracer, options) && is_selected(wanted, end->tid, end->group) &&
            (!first || (int32_t)(end->order - first->order) < 0)) {
            first = end;
        }
    }
    return first;
}

static bool report_end(struct child_selector wanted, int options, siginfo_t *info) {
    struct tracee_end *end = options & WEXITED ? find_first_end(wanted, options) : NULL;
    if (!end) {
        return false;
    }
    if (WIFEXITED(end->status)) {
        describe(info, end->tid, CLD_EXITED, WEXITSTATUS(end->status));
    } else {
        describe(info, end->tid, CLD_KILLED, WTERMSIG(end->status));
    }
    if (!(options & WNOWAIT)) {
        end->tracer = 0;
    }
    return true;
}

/* Each search starts behind the last find, so that a busy thread cannot starve the others. */
static enum tracee_news report_stop(struct child_selector wanted, int options, siginfo_t *info) {
    static uint32_t last_slot;
    enum tracee_news news = NO_TRACEES;
    uint32_t extent = tables()->thread_pool.extent;
    for (uint32_t step = 1; step <= extent; step++) {
        uint32_t slot = (last_slot + step) % extent;
        struct tracee *tracee = tracee_at(slot);
        const struct thread_record *thread = thread_record_at(slot);
        if (!is_own_tracer(tracee->tracer, options) ||
            !is_selected(wanted, thread->tid, process_record_at(thread->process)->group)) {
            continue;
        }
        news = NO_NEWS;
        if (atomic_load(&tracee->state) == TRACEE_STOPPED) {
            describe(info, thread->tid, CLD_TRAPPED, tracee->stop.code);
            atomic_store(&tracee->state, options & WNOWAIT ? TRACEE_STOPPED : TRACEE_REPORTED);
            last_slot = slot;
            return HAS_NEWS;
        }
    }
    return news;
}

enum tracee_news tracees_report(struct child_selector wanted, int options, siginfo_t *info) {
    if (!atomic_load(&tables()->is_ptrace_used)) {
        return NO_TRACEES;
    }
    tables_lock();
    enum tracee_news news =
        report_end(wanted, options, info) ? HAS_NEWS : report_stop(wanted, options, info);
    tables_unlock();
    return news;
}
