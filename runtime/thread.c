#include "thread.h"

#include "requests.h"
#include "segment_bases.h"
#include "tables.h"
#include "text.h"

#include <asm/prctl.h>
#include <linux/prctl.h>
#include <sys/mman.h>

extern const char gate_start[], gate_end[];

/* Its alignment would leave a gap amid the other data. */
struct thread_block first_thread_block __attribute__((section(".bss.first_thread")));
struct lock memory_lock;

/* Nobody waits for such a process here, and it may have been killed. */
static bool has_borrower_died(struct thread *thread) {
    const struct process *process = &block_of(thread)->borrower;
    if (thread->process != process || !process->runs_beside_parent) {
        return false;
    }
    union process_status now = process_status(process->slot);
    return now.generation != process->starting.generation || now.state == PROCESS_DEAD ||
           now.state == PROCESS_FREE;
}

static struct thread *find_or_map_block(void) {
    struct thread *first = &first_thread_block.thread;
    for (struct thread *thread = first; thread; thread = thread->next) {
        if (!atomic_load(&thread->in_use) || has_borrower_died(thread)) {
            return thread;
        }
    }
    long address = host(SYS_mmap, 0, sizeof(struct thread_block), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (is_error(address)) {
        return NULL;
    }
    struct thread *thread = &((struct thread_block *)address)->thread;
    thread->next = first->next;
    atomic_thread_fence(memory_order_release); /* The list is walked without this lock. */
    first->next = thread;
    return thread;
}

struct thread *thread_allocate(void) {
    lock_acquire(&memory_lock);
    struct thread *thread = find_or_map_block();
    if (thread) {
        memset(thread, 0, offsetof(struct thread, in_use));
        thread->self = thread;
        atomic_store(&thread->in_use, 1);
    }
    lock_release(&memory_lock);
    return thread;
}

void thread_bind(struct thread *thread, struct process *process, uint32_t slot) {
    thread->process = process;
    thread->slot = slot;
    thread->record = thread_record_at(slot);
    thread->ticket = atomic_load(&thread->record->ticket);
    thread->request = request_at(slot);
    thread->buffer_uses++;
}

void thread_set_id(struct thread *thread, int tid) {
    thread->tid = tid;
    thread->record->tid = tid;
}

void thread_set_current(struct thread *thread) {
    thread->mark = (uint64_t)THREAD_MARK_HIGH << 32 | THREAD_MARK_LOW;
    segment_bases_control(ARCH_SET_GS, (uintptr_t)thread);
}

void thread_arm_dispatch(void) {
    if (host(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, gate_start,
             (uintptr_t)gate_end - (uintptr_t)gate_start) < 0) {
        runtime_fail("this kernel has no Syscall User Dispatch");
    }
}
