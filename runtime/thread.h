/*
 * What the runtime knows about the running thread and process, in private memory. What has to
 * survive exec, or be seen by other processes, is in tables.h.
 */
#pragma once

#include "guest_memory.h"
#include "host.h"
#include "ipc/channel.h"
#include "ipc/porter.h"
#include "ipc/signal_context.h"
#include "lock.h"
#include "tree/private/records.h"

#include <signal.h>

enum {

    NAME_SIZE = 16,
};

struct process {
    int pid;
    uint32_t slot;
    struct process_record *record;
    struct descriptor_table *table;
    struct process_record *table_owner;
    bool threaded;           /* another thread has run in its memory since it forked or executed */
    bool borrows_memory;     /* it runs in its parent's memory, as after vfork */
    bool runs_beside_parent; /* It does so while the parent goes on. */
    union process_status starting; /* its slot's status as the parent left it */
    struct lock exec_lock;
    int locks_future;              /* the flags of mlockall if they have MCL_FUTURE, or 0 */
    _Atomic bool has_recent_reply; /* For this and the next see tree/host/recent.h. */
    _Atomic uint32_t news;
    _Atomic bool takes_traps; /* see signals_take_traps */
    _Atomic bool takes_all_signals;
    struct signal_action actions[SIGNAL_COUNT + 1];
};

enum {
    MOST_WASTED_READS = 4
};

/* Bytes of a file that came with a reply. */
struct read_ahead {
    uint32_t description;
    uint32_t generation;
    int64_t offset;
    const char *bytes;
    size_t size;
    uint64_t buffer_use; /* They last until the thread's count moves on from this. */
    bool reaches_end;
    uint8_t wastes; /* The thread has opened so many files on a strict mount and read none. */
    uint8_t wasted_listings; /* The same for directories, on any mount. */
};

struct description_reference {
    uint32_t index;
    uint32_t generation;
};

/* See tree/host/recent.h. */
struct recent_reply {
    uint64_t arrived; /* in the CPU's ticks */
    uint64_t buffer_use;
    uint32_t news;
    struct description_reference opened; /* if the reply is an open's */
    struct description_reference start;  /* of the path */
    uint32_t path_length;                /* 0 if it answers no look */
    struct file_status status;
    bool serves_call; /* the current one */
    char path[256];
};

/* See files/spinning.h. */
struct spinning {
    bool pays;
    uint8_t failures;
    uint32_t skipped;
    uint32_t rounds;
};

/* See net/host_poll.h. */
struct host_wait {
    struct pollfd *entries;
    uint32_t count;
    uint32_t next_answer;
    bool has_answers;
    bool is_incomplete; /* Something could not be watched. */
    int ear;            /* the epoll set in which it hears its bell, or 0 */
    uint32_t bell;
};

/* What a thread gets back after the step that signals/uprobes.h describes. */
struct uprobe_step {
    bool is_active;
    uint64_t trap_flag;
    uint64_t mask;
};

/* See deadline_of_call. */
struct call_timeout {
    int syscall;
    bool is_resumed;
    int64_t deadline;
};

struct thread {
    struct registers registers; /* the program's, while the runtime serves a call */
    struct thread *self;        /* GS points here, and the runtime's stack ends here */
    /* A signal that arrived inside the runtime. While it waits, all others are blocked. */
    volatile int pending;
    bool trapped;        /* the current call came by SIGSYS */
    bool has_program_gs; /* For these three see segment_bases.h. */
    uint64_t mark;
    uintptr_t program_gs;
    int syscall;
    bool is_watched;      /* Its calls take the slower way, on which a tracer can stop them. */
    bool was_interrupted; /* see process/interruption.h */
    int tid;
    uint32_t slot;
    uint32_t ticket; /* names the thread as the owner of a lock */
    uint32_t hold_count;
    uint32_t lock_depth;
    uint32_t stops_seen;
    struct process *process;
    struct thread_record *record;
    struct request *request;
    uint64_t buffer_uses;
    struct read_ahead ahead;
    struct recent_reply recent;
    struct need need;
    uint32_t redirection;      /* see tree/walk.h */
    int close_error;           /* of the host, during the current close */
    bool uses_doorbell;        /* for the next request */
    uint8_t service_transfers; /* its first few reads and writes through fs */
    struct spinning spinning;
    struct call_timeout timeout;
    struct traced_call *traced_call; /* the current one, under --trace */
    /* Owed once the tables are unlocked. */
    struct wakeups wakeups;
    bool must_close_released;
    bool must_settle_streams; /* owed as the call ends */

    uint64_t mask; /* as the program set it; the kernel's never holds the runtime's own signals */
    bool must_restore_mask;
    uint64_t saved_mask;
    _Atomic uint64_t held_back; /* the runtime's own signals, sent while the program blocks them */
    stack_t signal_stack;       /* the program's */
    siginfo_t pending_info;
    struct uprobe_step uprobe_step;

    guest_ptr set_tid;   /* where a new thread owes the program its ID */
    guest_ptr clear_tid; /* cleared and woken as the thread ends */
    guest_ptr robust_list;
    char name[NAME_SIZE];
    struct tray tray;
    _Atomic uint32_t in_use;
    struct thread *next;        /* every thread block of the address space; none is ever unmapped */
    struct host_wait host_wait; /* It stays with the block. */
};

_Static_assert(offsetof(struct thread, registers.rdi) == THREAD_RDI, "see layout.h");
_Static_assert(offsetof(struct thread, registers.flags) == THREAD_FLAGS, "see layout.h");
_Static_assert(offsetof(struct thread, self) == THREAD_SELF, "see layout.h");
_Static_assert(offsetof(struct thread, pending) == THREAD_PENDING, "see layout.h");
_Static_assert(offsetof(struct thread, trapped) == THREAD_TRAPPED, "see layout.h");
_Static_assert(offsetof(struct thread, has_program_gs) == THREAD_HAS_PROGRAM_GS, "see layout.h");
_Static_assert(offsetof(struct thread, mark) == THREAD_MARK, "see layout.h");
_Static_assert(offsetof(struct thread, program_gs) == THREAD_PROGRAM_GS, "see layout.h");
_Static_assert(offsetof(struct signal_context, registers) == CONTEXT_REGISTERS, "see layout.h");
_Static_assert(offsetof(struct signal_context, segments_and_fault) == CONTEXT_CS, "see layout.h");

struct thread_block {
    _Alignas(PAGE_BYTES) char signal_stack[SIGNAL_STACK_SIZE];
    char stack[RUNTIME_STACK_SIZE];
    struct thread thread;
    struct process borrower; /* if the thread is that of a process that borrows the memory */
};

_Static_assert(RUNTIME_STACK_SIZE % PAGE_BYTES + sizeof(struct thread) <= PAGE_BYTES,
               "see layout.h");

extern struct thread_block first_thread_block;

/* Guards what the threads of one address space share: thread blocks, the heap, patches, files. */
extern struct lock memory_lock;

static inline struct thread *current_thread(void) {
    struct thread *thread;
    __asm__("mov %%gs:%c1, %0" : "=r"(thread) : "i"(THREAD_SELF));
    return thread;
}

static inline struct process *current_process(void) {
    return current_thread()->process;
}

static inline struct thread_block *block_of(struct thread *thread) {
    return (struct thread_block *)((char *)thread - offsetof(struct thread_block, thread));
}

/* A cleared thread, marked in use, or NULL if there is no memory. */
struct thread *thread_allocate(void);

/* Ties the thread to its slot in the shared tables. */
void thread_bind(struct thread *thread, struct process *process, uint32_t slot);

void thread_set_id(struct thread *thread, int tid);

/* These are for a new host thread, which inherits none of it. */
void thread_set_current(struct thread *thread);
void thread_arm_dispatch(void);

_Noreturn void enter_program(void);
