/* Each thread of the guest is a thread of the monitor, with a vCPU. */
#pragma once

#include "kvm/gdb/watched.h"
#include "kvm/vcpu.h"

enum {
    MONITOR_STACK_BYTES = 128 * 1024
};

enum attention {
    SIGNAL_ARRIVED = 1,
    DEBUGGER_CALLS = 2,
};

/* Whoever sets `exists` owns the rest, and passes it on to the porter. */
struct porter {
    _Atomic bool exists;
    _Atomic uint32_t doublings; /* of the streak that it takes to start one */
    guest_ptr tray;
};

struct process {
    int pid;
    bool borrows_memory; /* it runs in its parent's memory and machine, as after vfork */
    bool runs_beside_parent;
    bool is_debugged;
    struct porter porter;
    struct signal_action actions[SIGNAL_COUNT + 1]; /* under the memory lock */
};

struct thread {
    struct thread *self; /* FS points here, and the thread's stack ends here */
    uint64_t reserved[4];
    uint64_t stack_guard;
    _Atomic uint32_t attention; /* set by the thread's own signal handler */
    siginfo_t arrival;          /* While it waits, the kernel blocks every signal. */

    struct vcpu vcpu;
    struct process *process;
    int tid;
    uint64_t mask;
    stack_t signal_stack;
    guest_ptr clear_tid;
    guest_ptr robust_list;
    guest_ptr syscall_entry; /* 0 until the runtime has named it */
    uint32_t missing_pages;  /* in a row, without a call between them */
    guest_ptr *exec_vectors; /* It stays, because a vfork's child could not unmap it. */
    uint64_t last_transfer;
    uint32_t transfer_streak;
    struct watched watched;
    struct process borrower; /* if the thread is that of a process that borrows the memory */

    _Atomic uint32_t in_use; /* The store that clears it is the last use of the stack. */
    struct thread *next;
};

_Static_assert(offsetof(struct thread, stack_guard) == 0x28, "where the compiler looks");
_Static_assert(offsetof(struct thread, attention) == THREAD_ATTENTION, "see layout.h");

/* Every thread block of the address space. None is ever taken off. */
extern struct thread *_Atomic all_threads;

static inline struct thread *current_thread(void) {
    struct thread *thread;
    __asm__("mov %%fs:0, %0" : "=r"(thread));
    return thread;
}

/* Both need the memory lock. The first gives a thread in use, with no vCPU if it is new, or NULL.
 */
struct thread *thread_allocate(void);
void threads_keep_only(struct thread *kept);

/* Runs the guest on the thread's vCPU. */
_Noreturn void thread_run(struct thread *thread);
