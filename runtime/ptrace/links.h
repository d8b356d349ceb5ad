/* Who traces whom. Links are made and broken under the tables' lock. */
#pragma once

#include "tables.h"
#include "thread.h"

static inline struct tracee *tracee_at(uint32_t thread_slot) {
    return &tables()->tracing.tracees[thread_slot];
}

static inline bool is_traced(uint32_t thread_slot) {
    return atomic_load(&tables()->is_ptrace_used) && atomic_load(&tracee_at(thread_slot)->tracer);
}

/* The slot of a running thread, or 0. */
uint32_t thread_slot_of(int tid);

/* Linux's rule for a process that wants to look into another. */
bool may_inspect_process(uint32_t inspector_slot, uint32_t target_slot);

/* Returns -EPERM if the thread has a tracer. `settings` has the tracer, the options and more. */
long link_make(uint32_t thread_slot, const struct tracee *settings);

/* Lets the thread go, with the signal that its stop holds. */
void link_break(uint32_t thread_slot);

/* Lets a stopped thread look at its record again. */
void tracee_ring(struct tracee *tracee);

/* Makes a running thread look at its record: see signals_nudge. */
void thread_nudge(uint32_t thread_slot);

/* Tells a tracer that its wait has something to report. `code` is one of SIGCHLD's. */
void tracer_notify(uint32_t tracer, int tid, int code, int status);

/* For a thread that has ended: reports that to its tracer, and lets go of those that it traced. */
void links_end(uint32_t thread_slot);

/* Takes a SIGSTOP for a traced thread, which the kernel would not let its tracer see. */
bool tracee_takes_sigstop(int pid, int tid);
