/*
 * ptrace between the sandbox's own threads. The host's ptrace has no part in it: a traced thread
 * stops itself in the runtime, writes its registers to its record here, and sleeps until its tracer
 * changes the record's state. It also copies its own memory for whoever asks.
 *
 * This differs from Linux in a few ways. A process that SIGSTOP has stopped answers its tracer only
 * once it is continued. A parent hears of a traced child's end without waiting for the tracer, and
 * the event of a vfork comes after the child has executed. A stop has no resource usage, and
 * TracerPid in /proc stays 0.
 */
#pragma once

#include "guest_memory.h"
#include "ipc/shared.h"
#include "lock.h"

#include <signal.h>
#include <sys/user.h>

enum tracee_state {
    TRACEE_RUNNING,
    TRACEE_STOPPED,  /* and the tracer's wait has yet to say so */
    TRACEE_REPORTED, /* still stopped */
    TRACEE_LISTENING,
};

enum stop_kind {
    STOP_AT_ENTRY,
    STOP_AT_EXIT,
    STOP_FOR_SIGNAL,
    STOP_FOR_EVENT,
    STOP_OF_GROUP,
};

enum wanted_stop {
    WANTS_INTERRUPT = 1,
    WANTS_SIGSTOP = 2,
};

/* What a stopped thread shows. It writes this before it stores its state, and reads it after. */
struct stop {
    enum stop_kind kind;
    int32_t code;   /* the signal, and above it the event, as wait gives them */
    int32_t signal; /* to go on with */
    struct user_regs_struct registers;
    siginfo_t info;
    uint64_t mask;
    guest_ptr vectors; /* in its own memory, as xsave lays them out */
    uint32_t vector_size;
};

struct tracee {
    _Atomic uint32_t tracer; /* a thread's ticket, or 0. It changes under the tables' lock. */
    _Atomic uint32_t state;
    _Atomic uint32_t wanted;
    _Atomic uint32_t bell; /* A stopped thread sleeps on it. */
    uint32_t options;
    bool is_seized;
    bool stops_at_calls;
    bool is_in_call; /* It owes a stop at the exit. */
    bool has_exited; /* by itself, with `exit_status` */
    int32_t exit_status;
    uint64_t message;
    struct stop stop;
};

/* A traced thread that has ended, until its tracer has waited for it. */
struct tracee_end {
    uint32_t tracer; /* 0 if the entry is free */
    uint32_t order;
    int32_t tid;
    int32_t group;
    int32_t status;
};

enum {
    REMOTE_COPY_SIZE = 64 * 1024,
    COPY_IDLE = 0,
    COPY_TAKEN = 1U << 31, /* with the ticket */
    COPY_DONE = COPY_TAKEN,
};

/* The one request to copy from or to another process's memory. */
struct remote_copy {
    struct lock lock;       /* held by whoever asks */
    _Atomic uint32_t state; /* at first the ticket of the thread that is to do it */
    bool is_write;
    guest_ptr address;
    size_t size; /* as asked, and then as copied */
    char bytes[REMOTE_COPY_SIZE];
};

struct tracing {
    struct remote_copy copy;
    uint32_t end_count; /* so far */
    uint32_t end_extent;
    struct tracee_end ends[MAX_THREADS];
    struct tracee tracees[MAX_THREADS]; /* by the thread's slot */
};
