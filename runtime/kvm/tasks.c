#include "kvm/tasks.h"

#include "ipc/pinned_fds.h"
#include "kvm/gdb/debugger.h"
#include "kvm/lock.h"
#include "kvm/machine.h"
#include "kvm/signals.h"

#include <fcntl.h>
#include <linux/sched.h>

enum {
    SHARING_FLAGS = CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FILES | CLONE_VFORK,
    SHARED_BY_THREAD = CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_FILES,
    SHARED_BY_VFORK = CLONE_VM | CLONE_VFORK,
    MAX_EXEC_POINTERS = 1 << 20, /* more than Linux takes */
};

struct clone_request {
    uint64_t flags;
    guest_ptr parent_tid;
    guest_ptr child_tid;
    struct registers registers;
    struct segment_bases bases;
    struct vector_state vector_state;
};

struct process own_process;

static void load_state(struct vcpu *vcpu, struct clone_request *request) {
    vcpu_set_registers(vcpu, &request->registers);
    vcpu_leave_ring_0(vcpu);
    vcpu_set_bases(vcpu, request->bases);
    vcpu_set_vector_state(vcpu, &request->vector_state);
}

/* Nobody here waits for a process that runs beside its parent, so the kernel frees its block. */
static void learn_identity(struct thread *thread) {
    bool frees_itself = thread->process->runs_beside_parent;
    thread->tid = (int)host(SYS_set_tid_address,
                            frees_itself ? (guest_ptr)&thread->in_use : thread->clear_tid);
    if (!thread->process->pid) {
        thread->process->pid = thread->tid;
    }
}

static void inherit(struct thread *child, const struct clone_request *request) {
    child->mask = current_thread()->mask;
    child->clear_tid = request->flags & CLONE_CHILD_CLEARTID ? request->child_tid : 0;
    child->robust_list = 0;
    child->syscall_entry = 0;
}

/* A child that shares its parent's memory starts here, on its own stack. */
static _Noreturn void start_child(struct thread *thread) {
    learn_identity(thread);
    signals_release();
    thread_run(thread);
}

static struct thread *allocate_with_vcpu(struct process *process) {
    HOLD(memory_lock);
    struct thread *thread = thread_allocate();
    if (thread && !thread->vcpu.run && vcpu_create(&thread->vcpu) < 0) {
        thread->in_use = 0;
        return NULL;
    }
    if (thread && process->borrows_memory) {
        thread->borrower = *process;
        thread->process = &thread->borrower;
    } else if (thread) {
        thread->process = process;
    }
    return thread;
}

static long start_in_same_memory(struct clone_request *request, struct process *process) {
    /* The descriptor of a vCPU that a vfork's child created would be lost to its parent. */
    bool may_create = !current_thread()->process->borrows_memory;
    struct thread *child = may_create ? allocate_with_vcpu(process) : NULL;
    if (!child) {
        return -EAGAIN;
    }
    inherit(child, request);
    child->stack_guard = current_thread()->stack_guard;
    child->signal_stack = (stack_t){0};
    load_state(&child->vcpu, request);
    long result = host_clone(request->flags | CLONE_SETTLS, child, request->parent_tid,
                             request->child_tid, child, start_child, GUESTS_CALL);
    if (result < 0 || request->flags & CLONE_VFORK) {
        lock_release_for(&memory_lock, child->vcpu.index);
        child->in_use = 0;
    }
    return result;
}

static struct process copy_process(void) {
    HOLD(memory_lock);
    return *current_thread()->process;
}

static long start_in_borrowed_memory(struct clone_request *request) {
    struct process process = copy_process();
    process.pid = 0;
    process.borrows_memory = true;
    process.runs_beside_parent = !(request->flags & CLONE_VFORK);
    process.is_debugged = false;
    debugger_lend_memory(current_thread(), true);
    long result = start_in_same_memory(request, &process);
    debugger_lend_memory(current_thread(), false);
    return result;
}

static long fork_with_machine(struct thread *thread, const struct clone_request *request) {
    HOLD(memory_lock);
    long result = host(SYS_clone, request->flags & ~(uint64_t)CLONE_SETTLS, 0, request->parent_tid,
                       request->child_tid);
    if (result == 0) {
        threads_keep_only(thread);
        machine_recreate();
        monitor_must(vcpu_create(&thread->vcpu), "create a vCPU for a new process");
    }
    return result;
}

static long start_in_copied_memory(struct clone_request *request) {
    struct thread *thread = current_thread();
    long result = fork_with_machine(thread, request);
    if (result == 0) {
        /* That of a borrower is in a block which the next thread may get. */
        own_process = *thread->process;
        thread->process = &own_process;
        debugger_leave_child(thread);
        thread->process->pid = 0;
        thread->process->porter.exists = false;
        thread->process->borrows_memory = false;
        thread->process->runs_beside_parent = false;
        inherit(thread, request);
        learn_identity(thread);
        load_state(&thread->vcpu, request);
    }
    return result;
}

static long start(struct clone_request *request) {
    switch (request->flags & SHARING_FLAGS) {
    case SHARED_BY_THREAD:
        return start_in_same_memory(request, current_thread()->process);
    case SHARED_BY_VFORK:
    case CLONE_VM:
        return start_in_borrowed_memory(request);
    case CLONE_VFORK:
    case 0:
        return start_in_copied_memory(request);
    default:
        return -EINVAL;
    }
}

long task_clone(const struct guest_call *call) {
    struct vcpu *vcpu = &current_thread()->vcpu;
    struct clone_request request = {.flags = (uint32_t)call->arguments[0],
                                    .parent_tid = guest_pointer(call->arguments[2]),
                                    .child_tid = guest_pointer(call->arguments[3]),
                                    .registers = vcpu_registers(vcpu),
                                    .bases = vcpu_bases(vcpu)};
    vcpu_vector_state(vcpu, &request.vector_state);
    request.registers.rax = 0;
    request.registers.rsp = call->arguments[1] ? call->arguments[1] : request.registers.rsp;
    request.bases.fs = request.flags & CLONE_SETTLS ? call->arguments[4] : request.bases.fs;
    if (request.flags & CLONE_SETTLS && !is_user_address(request.bases.fs)) {
        return -EPERM;
    }
    long result = signals_hold();
    if (result == 0) {
        result = start(&request);
        signals_release();
    }
    return result;
}

/* Copies a list that ends in a null pointer. Returns how many entries that took, or -errno. */
static long copy_pointers(guest_ptr *to, size_t room, guest_ptr from) {
    for (size_t count = 0; count < room; count++) {
        guest_ptr address = from + count * sizeof *to;
        bool is_on_new_page = count == 0 || (address + sizeof *to - 1) % PAGE_BYTES < sizeof *to;
        if (from && is_on_new_page && !guest_can_touch(address, sizeof *to, false)) {
            return -EFAULT;
        }
        guest_ptr pointer = 0;
        if (from) {
            memcpy(&pointer, (const void *)address, sizeof pointer);
        }
        to[count] = guest_pointer(pointer);
        if (!pointer) {
            return (long)count + 1;
        }
    }
    return -E2BIG;
}

long task_execute(const struct guest_call *call) {
    struct thread *thread = current_thread();
    if (!thread->exec_vectors) {
        long address = host_map(MAX_EXEC_POINTERS * sizeof(guest_ptr), -1);
        if (is_error(address)) {
            return address;
        }
        thread->exec_vectors = (guest_ptr *)address;
    }
    guest_ptr *arguments = thread->exec_vectors;
    long count = copy_pointers(arguments, MAX_EXEC_POINTERS, call->arguments[2]);
    long result = count < 0 ? count
                            : copy_pointers(arguments + count, (size_t)(MAX_EXEC_POINTERS - count),
                                            call->arguments[3]);
    if (result < 0) {
        return result;
    }
    debugger_expect_exec(thread, true);
    result =
        host_if_calm(SYS_execveat, RUNTIME_FD, "", arguments, arguments + count, AT_EMPTY_PATH);
    debugger_expect_exec(thread, false);
    return result;
}

long task_exit(const struct guest_call *call) {
    struct thread *thread = current_thread();
    long result = signals_hold();
    if (result < 0) {
        return result;
    }
    robust_list_release(thread);
    if (call->number == SYS_exit && !thread->process->borrows_memory) {
        /* Linux 6.1 pauses for each change of a vCPU's thread, and this saves the next user one. */
        vcpu_finish_instruction(&thread->vcpu);
        host_exit_thread(&thread->in_use, (int)call->arguments[0], GUESTS_CALL);
    }
    return host(SYS_exit_group, call->arguments[0]);
}
