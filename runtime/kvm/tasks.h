/*
 * Threads and processes. A thread gets a vCPU, and so does the child of a vfork. A fork copies the
 * monitor with the guest and builds a new machine. An exec starts a fresh monitor.
 */
#pragma once

#include "kvm/thread.h"

/* Whether Linux would take it as a segment's base. */
static inline bool is_user_address(uint64_t address) {
    return address < (1ULL << 47) - PAGE_BYTES;
}

/* The process that owns this address space. */
extern struct process own_process;

/*
 * entry.S. The new thread calls `start` on the stack that ends at `stack`. `whose` is GUESTS_CALL
 * or OWN_CALL.
 */
long host_clone(uint64_t flags, struct thread *stack, guest_ptr parent_tid, guest_ptr child_tid,
                struct thread *thread, void (*start)(struct thread *), long whose);
_Noreturn void host_exit_thread(_Atomic uint32_t *in_use, int status, long whose);

long task_clone(const struct guest_call *call);
long task_execute(const struct guest_call *call);
long task_exit(const struct guest_call *call);

/* robust_list.c */
long robust_list_set(const struct guest_call *call);
void robust_list_release(const struct thread *thread);
