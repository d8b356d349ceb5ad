#include "kvm/thread.h"

#include "kvm/machine.h"

#include <sys/mman.h>

struct thread_block {
    _Alignas(PAGE_BYTES) char guard[PAGE_BYTES];
    char stack[MONITOR_STACK_BYTES];
    struct thread thread;
};

struct thread *_Atomic all_threads;

static struct thread *add_block(void) {
    uint32_t index = all_threads ? all_threads->vcpu.index + 1 : 0;
    long address = index < MAX_VCPUS ? host_map(sizeof(struct thread_block), -1) : -EAGAIN;
    if (is_error(address)) {
        return NULL;
    }
    struct thread_block *block = (struct thread_block *)address;
    if (host(SYS_mprotect, block->guard, sizeof block->guard, PROT_NONE) < 0) {
        host(SYS_munmap, block, sizeof *block);
        return NULL;
    }
    struct thread *thread = &block->thread;
    thread->self = thread;
    thread->vcpu.index = index;
    thread->next = all_threads;
    all_threads = thread;
    return thread;
}

struct thread *thread_allocate(void) {
    struct thread *thread = all_threads;
    while (thread && thread->in_use) {
        thread = thread->next;
    }
    thread = thread ? thread : add_block();
    if (thread) {
        thread->attention = 0;
        thread->tid = 0;
        thread->robust_list = 0;
        thread->missing_pages = 0;
        thread->watched = (struct watched){0};
        thread->vcpu.steps = false;
        thread->in_use = 1;
    }
    return thread;
}

void threads_keep_only(struct thread *kept) {
    for (struct thread *thread = all_threads; thread; thread = thread->next) {
        vcpu_destroy(&thread->vcpu);
        thread->in_use = thread == kept;
    }
}
