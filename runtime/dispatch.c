#include "dispatch.h"

#include "debugging.h"
#include "files/stream_copies.h"
#include "patching/patcher.h"
#include "process/interruption.h"
#include "ptrace/links.h"
#include "ptrace/stops.h"
#include "requests.h"
#include "signals/signals.h"
#include "trace/trace.h"
#include "tree/host/recent.h"
#include "verdict.h"

long forward_to_kernel(long a0, long a1, long a2, long a3, long a4, long a5) {
    return gate_call(a0, a1, a2, a3, a4, a5, current_thread()->syscall);
}

static inline __attribute__((always_inline)) long call_handler(const struct registers *saved,
                                                               uint32_t number) {
    if (number >= SYSCALL_LIMIT || !syscall_table[number].known) {
        return -ENOSYS; /* Linux has no such call either. */
    }
    const struct syscall_entry *entry = &syscall_table[number];
    long refusal = shared->boot.verdicts[number] ? verdict_apply(saved, number) : 0;
    if (refusal) {
        return refusal;
    }
    if (entry->through && shared->boot.verdicts[entry->through]) {
        return -ENOSYS; /* The program falls back on that call, and hears why it is refused. */
    }
    if (!entry->handler) {
        return entry->probe ? -ENOSYS : unsupported("", -ENOSYS);
    }
    return syscall_handlers[entry->handler]((long)saved->rdi, (long)saved->rsi, (long)saved->rdx,
                                            (long)saved->r10, (long)saved->r8, (long)saved->r9);
}

/* A copy of its own keeps the usual path as it is without tracing. */
static long call_handler_traced(const struct registers *saved, uint32_t number) {
    return call_handler(saved, number);
}

long serve_own_call(long a0, long a1, long a2, long a3, long a4, long a5, long number) {
    struct thread *thread = current_thread();
    thread->syscall = (int)number;
    long result = syscall_handlers[syscall_table[number].handler](a0, a1, a2, a3, a4, a5);
    if (atomic_load_explicit(&thread->process->has_recent_reply, memory_order_relaxed)) {
        recent_end_call(thread);
    }
    return result;
}

long serve_policed_call(long a0, long a1, long a2, long a3, long a4, long a5, long number) {
    struct registers call = {.rdi = a0, .rsi = a1, .rdx = a2, .r10 = a3, .r8 = a4, .r9 = a5};
    current_thread()->syscall = (int)number;
    long refusal = shared->boot.verdicts[number] ? verdict_apply(&call, (uint32_t)number) : 0;
    return refusal ? refusal : serve_own_call(a0, a1, a2, a3, a4, a5, number);
}

static inline __attribute__((always_inline)) void end_call(struct thread *thread, long result) {
    stream_copies_settle_if_owed(thread);
    if (thread->must_restore_mask) {
        signals_end_temporary_mask();
    }
    thread->registers.rax = (uint64_t)result;
    if (__builtin_expect(is_interruption(result), false)) {
        interruption_note(thread);
    }
    if (atomic_load_explicit(&thread->process->has_recent_reply, memory_order_relaxed)) {
        recent_end_call(thread);
    }
}

static inline __attribute__((always_inline)) void leave(struct thread *thread) {
    if (thread->was_interrupted && !thread->pending) {
        interruption_settle(thread, &thread->registers, NULL);
    }
    debugging_return_to_program(thread);
}

/* Under --trace, or for a thread that is watched. A tracer may change any register. */
static _Noreturn void dispatch_observed(struct thread *thread) {
    struct registers *saved = &thread->registers;
    long result;
    if (!stop_at_entry()) {
        result = (long)saved->rax;
    } else if (trace_is_on) {
        result = trace_call(call_handler_traced);
    } else {
        result = call_handler_traced(saved, (uint32_t)saved->rax);
    }
    thread->timeout.is_resumed = false;
    end_call(thread, result);
    stop_at_exit(NULL);
    thread->is_watched = is_traced(thread->slot);
    leave(thread);
    enter_program();
}

void dispatch(struct thread *thread) {
    struct registers *saved = &thread->registers;
    uint32_t number = (uint32_t)saved->rax;
    thread->syscall = (int)number;
    if (thread->trapped) {
        thread->trapped = false;
        patcher_note_trap(saved->rip - SYSCALL_INSTRUCTION_SIZE, number);
    }

    if (__builtin_expect(trace_is_on || thread->is_watched, false)) {
        dispatch_observed(thread);
    }
    end_call(thread, call_handler(saved, number));
    leave(thread);
}
