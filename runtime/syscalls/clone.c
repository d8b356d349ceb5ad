/* New threads and processes. All signals stay blocked until the child can handle one. */
#include "debugging.h"
#include "files/descriptions.h"
#include "files/direct.h"
#include "files/stream_copies.h"
#include "guest_rules.h"
#include "net/host_epoll.h"
#include "net/host_poll.h"
#include "proc/thread_names.h"
#include "process/pidfd.h"
#include "process/prefetch.h"
#include "process/scheduling.h"
#include "process/slots.h"
#include "process/thread_end.h"
#include "ptrace/stops.h"
#include "requests.h"
#include "signals/signals.h"
#include "text.h"

#include <linux/sched.h>

enum {
    THREAD_FLAGS_NEEDED = CLONE_THREAD | CLONE_VM | CLONE_SIGHAND | CLONE_FILES | CLONE_FS,
    TABLE_FLAGS = CLONE_FILES | CLONE_FS,
    TRACING_FLAGS = CLONE_PTRACE | CLONE_UNTRACED,
};

struct clone_arguments {
    uint64_t flags;
    guest_ptr stack;
    guest_ptr parent_tid;
    guest_ptr child_tid;
    guest_ptr tls;
    guest_ptr pidfd; /* where to store one, or 0 */
};

long gate_clone(uint64_t flags, struct thread *child, guest_ptr parent_tid, int *child_tid,
                guest_ptr tls);

/*
 * The kernel writes the child's ID into its thread block. The program's own words are left to us.
 * Each process has host descriptors of its own, whichever table it uses.
 */
static uint64_t flags_for_kernel(const struct clone_arguments *clone) {
    uint64_t emulated = CLONE_CHILD_CLEARTID | TRACING_FLAGS;
    emulated |= clone->flags & CLONE_THREAD ? 0 : TABLE_FLAGS;
    return (clone->flags & ~emulated) | CLONE_CHILD_SETTID;
}

static void note_tid_words(struct thread *child, const struct clone_arguments *clone) {
    child->set_tid = clone->flags & CLONE_CHILD_SETTID ? clone->child_tid : 0;
    child->clear_tid = clone->flags & CLONE_CHILD_CLEARTID ? clone->child_tid : 0;
}

/* The pointer may be bad, so signals must be unblocked. */
static void tell_program_tid(struct thread *thread) {
    if (thread->set_tid) {
        guarded_store(thread->set_tid, (uint32_t)thread->tid);
        thread->set_tid = 0;
    }
}

static void learn_identity(struct thread *thread) {
    thread_set_id(thread, thread->tid);
    thread_arm_dispatch();
}

static void start_process(struct thread *thread) {
    struct process *process = thread->process;
    process->pid = thread->tid;
    if (!process_announce(process->slot, process->starting, process->pid)) {
        signal_die(SIGKILL); /* The parent was killed in the act, and took our descriptors along. */
    }
    stream_copies_check();
}

/* A child that shares its parent's memory starts here, on its own stack. */
_Noreturn void clone_child_start(struct thread *thread) {
    thread_set_current(thread);
    learn_identity(thread);
    if (thread->process->pid == 0) {
        start_process(thread);
    }
    signals_open_thread();
    tell_program_tid(thread);
    tracee_start();
    debugging_return_to_program(thread);
    enter_program();
}

static void inherit(struct thread *child, const struct clone_arguments *clone) {
    const struct thread *parent = current_thread();
    child->registers = parent->registers;
    child->registers.rax = 0;
    child->registers.rsp = clone->stack ? clone->stack : parent->registers.rsp;
    child->mask = parent->mask;
    child->has_program_gs = parent->has_program_gs;
    child->program_gs = parent->program_gs;
    note_tid_words(child, clone);
    __builtin_memcpy(child->name, parent->name, sizeof child->name);
}

static long start_on_own_stack(struct thread *child, const struct clone_arguments *clone) {
    inherit(child, clone);
    return gate_clone(flags_for_kernel(clone), child, clone->parent_tid, &child->tid, clone->tls);
}

/* Neither fork nor exec keeps the hash, and with a second thread a new size takes far longer. */
static long size_futex_hash(void) {
    uint32_t slots = shared->boot.futex_slots;
    if (!slots || host(SYS_prctl, PRCTL_FUTEX_HASH, FUTEX_HASH_GET_SLOTS, 0, 0, 0) != 0) {
        return 0;
    }
    return host(SYS_prctl, PRCTL_FUTEX_HASH, FUTEX_HASH_SET_SLOTS, slots, 0, 0);
}

static long create_thread(const struct clone_arguments *clone) {
    struct process *process = current_process();
    if (size_futex_hash() < 0) {
        return -ENOMEM;
    }
    process->threaded = true;
    struct thread *child = thread_allocate();
    if (!child) {
        return -ENOMEM;
    }
    tables_lock();
    uint32_t slot = thread_slot_create(process->slot);
    if (slot) {
        thread_bind(child, process, slot);
        tracee_prepare_child(slot, clone->flags);
    }
    tables_unlock();
    long result = slot ? start_on_own_stack(child, clone) : -EAGAIN;
    if (result < 0) {
        tables_lock(); /* Whoever looks through the threads' holds does so under it. */
        child->record = NULL;
        if (slot) {
            thread_slot_free(slot);
        }
        tables_unlock();
        atomic_store(&child->in_use, 0);
    }
    return result;
}

struct child_slots {
    uint32_t process;
    uint32_t thread;
    union process_status starting;
};

static void bind_borrower(struct thread *child, uint64_t flags, struct child_slots slots) {
    struct process *parent = current_process();
    struct process *process = &block_of(child)->borrower;
    bool runs_beside = !(flags & CLONE_VFORK);
    parent->threaded |= runs_beside || flags & CLONE_FILES;
    *process = (struct process){.borrows_memory = true,
                                .runs_beside_parent = runs_beside,
                                .threaded = runs_beside || flags & CLONE_FILES,
                                .takes_all_signals = parent->takes_all_signals,
                                .starting = slots.starting};
    memcpy(process->actions, parent->actions, sizeof process->actions);
    process_bind(process, slots.process, 0);
    thread_bind(child, process, slots.thread);
    if (!runs_beside) {
        child->signal_stack = current_thread()->signal_stack;
    }
}

/* After a vfork the child has executed or exited when this returns. Any other keeps its block. */
static long run_in_borrowed_memory(const struct clone_arguments *clone, struct child_slots slots) {
    struct thread *child = thread_allocate();
    if (!child) {
        return -ENOMEM;
    }
    bind_borrower(child, clone->flags, slots);
    long result = start_on_own_stack(child, clone);
    if (result > 0 && !(clone->flags & CLONE_VFORK)) {
        return result;
    }
    if (result > 0 && child->clear_tid) {
        signals_block_programs(); /* The pointer may be bad. */
        thread_wake_joiner(child);
    }
    atomic_store(&child->in_use, 0);
    return result;
}

/* That of a borrower is in a block which the next thread may get. */
static struct process *lasting_copy(struct process *process) {
    static struct process moved RARELY_USED;
    if (!process->borrows_memory || process == &moved) {
        return process;
    }
    moved = *process;
    return &moved;
}

static void become_forked_child(const struct clone_arguments *clone, struct child_slots slots) {
    struct thread *thread = current_thread();
    struct process *process = lasting_copy(thread->process);
    for (struct thread *other = &first_thread_block.thread; other; other = other->next) {
        if (other != thread && atomic_load(&other->in_use)) {
            atomic_store(&other->in_use, 0);
        }
    }
    if (shared->boot.switches) {
        host_wait_after_fork();
        host_epoll_after_fork();
    }
    memory_lock = (struct lock){0};
    process->exec_lock = (struct lock){0};
    process->threaded = false;
    process->runs_beside_parent = false;
    process->locks_future = 0;
    process->starting = slots.starting;
    process_bind(process, slots.process, 0);
    thread_bind(thread, process, slots.thread);
    thread->held_back = 0;
    thread->tray.state = TRAY_CLOSED;
    thread->robust_list = 0;
    note_tid_words(thread, clone);
    thread->registers.rsp = clone->stack ? clone->stack : thread->registers.rsp;
    learn_identity(thread);
    start_process(thread);
}

static long run_in_copied_memory(const struct clone_arguments *clone, struct child_slots slots) {
    lock_acquire(&memory_lock);
    long result = host(SYS_clone, flags_for_kernel(clone), 0, clone->parent_tid,
                       &current_thread()->tid, clone->tls);
    if (result == 0) {
        become_forked_child(clone, slots);
    } else {
        lock_release(&memory_lock);
    }
    return result;
}

static long create_process(const struct clone_arguments *clone) {
    struct child_slots slots = {0};
    prefetch_for_children();
    tables_lock();
    slots.process = process_slot_copy(clone->flags & CLONE_FILES);
    if (slots.process) {
        struct process_record *record = process_record_at(slots.process);
        slots.thread = thread_slot_create(slots.process);
        slots.starting = process_status(slots.process);
        if (slots.thread) {
            scheduling_after_fork(&thread_record_at(slots.thread)->scheduling);
            tracee_prepare_child(slots.thread, clone->flags);
        }
        if (clone->flags & CLONE_PARENT) {
            record->parent = current_process()->record->parent;
            record->parent_slot = current_process()->record->parent_slot;
            record->parent_ticket = current_process()->record->parent_ticket;
        }
    }
    tables_unlock();

    long result = -EAGAIN;
    if (slots.thread) {
        result =
            (clone->flags & CLONE_VM ? run_in_borrowed_memory : run_in_copied_memory)(clone, slots);
    }
    if (result > 0) {
        process_announce(slots.process, slots.starting, (int)result);
        if (clone->pidfd) {
            union process_status alive = {.pid = (uint32_t)result,
                                          .generation = slots.starting.generation,
                                          .state = PROCESS_ALIVE};
            int fd = (int)pidfd_install(slots.process, alive, 0);
            copy_out(clone->pidfd, &fd, sizeof fd);
        }
    } else if (result < 0 && slots.process) {
        process_change_state(slots.process, slots.starting, PROCESS_DEAD);
        processes_reap();
    }
    return result;
}

long process_fork(void) {
    return create_process(&(struct clone_arguments){.flags = SIGCHLD});
}

static long check_sharing(uint64_t flags) {
    if (flags & CLONE_THREAD) {
        bool is_usual =
            (flags & THREAD_FLAGS_NEEDED) == THREAD_FLAGS_NEEDED && !(flags & CLONE_VFORK);
        return is_usual ? 0
                        : unsupported(
                              "CLONE_THREAD with CLONE_VFORK, or without CLONE_FILES and CLONE_FS",
                              -EINVAL);
    }
    if (flags & CLONE_SIGHAND) {
        return unsupported("CLONE_SIGHAND without CLONE_THREAD", -EINVAL);
    }
    if (flags & TABLE_FLAGS && (flags & (TABLE_FLAGS | CLONE_VM)) != (TABLE_FLAGS | CLONE_VM)) {
        return unsupported("CLONE_FILES or CLONE_FS without the other and CLONE_VM", -EINVAL);
    }
    return 0;
}

static long check_flags(uint64_t flags) {
    if (flags & CLONE_FS && flags & (CLONE_NEWNS | CLONE_NEWUSER)) {
        return -EINVAL;
    }
    if (!filter_allows_clone_argument0(flags & ~(uint64_t)TRACING_FLAGS)) {
        return filter_allows_clone_argument0(flags &
                                             ~(uint64_t)(TRACING_FLAGS | CLONE_PARENT | CLONE_IO))
                   ? unsupported("CLONE_PARENT and CLONE_IO", -EPERM)
                   : unsupported_but_optional(REMEDY_NONE, "new namespaces", -EPERM);
    }
    if ((flags & CLONE_THREAD && !(flags & CLONE_SIGHAND)) ||
        (flags & CLONE_SIGHAND && !(flags & CLONE_VM))) {
        return -EINVAL;
    }
    return check_sharing(flags);
}

static long check_pidfd(const struct clone_arguments *clone) {
    int untouched;
    if (clone->flags & CLONE_THREAD) {
        return -EINVAL;
    }
    return descriptor_is_available() ? copy_in(&untouched, clone->pidfd, sizeof untouched)
                                     : -EMFILE;
}

static long create(struct clone_arguments clone) {
    long result = clone.flags & CLONE_PIDFD ? check_pidfd(&clone) : 0;
    clone.pidfd = clone.flags & CLONE_PIDFD ? clone.pidfd : 0;
    clone.flags &= ~(uint64_t)CLONE_PIDFD;
    result = result < 0 ? result : check_flags(clone.flags);
    result = result < 0 ? result : signals_block_all();
    if (result < 0) {
        return result;
    }
    thread_name_settle(); /* The child inherits the kernel's. */
    result = clone.flags & CLONE_THREAD ? create_thread(&clone) : create_process(&clone);
    signals_unblock_all();
    tell_program_tid(current_thread());
    if (result == 0) {
        tracee_start();
    } else if (result > 0 && current_thread()->is_watched) {
        stop_after_clone(clone.flags, (int)result);
    }
    return result;
}

long sys_clone(uint64_t flags, guest_ptr stack, guest_ptr parent_tid, guest_ptr child_tid,
               guest_ptr tls) {
    if (flags & CLONE_PIDFD && flags & CLONE_PARENT_SETTID) {
        return -EINVAL; /* They share an argument. */
    }
    return create(
        (struct clone_arguments){(uint32_t)flags, stack, parent_tid, child_tid, tls, parent_tid});
}

/* A filter cannot read its arguments, so it becomes a clone. Libraries take EINVAL for a flag that
 * is too new. */
long sys_clone3(guest_ptr address, size_t size) {
    struct clone_args given;
    long result = copy_in_growing(&given, sizeof given, address, size, CLONE_ARGS_SIZE_VER0);
    if (result < 0) {
        return result;
    }
    bool has_signal = given.exit_signal != 0;
    if (given.flags >> 32 || given.flags & CSIGNAL || given.exit_signal > SIGNAL_COUNT ||
        given.set_tid_size || !given.stack != !given.stack_size ||
        (has_signal && given.flags & (CLONE_THREAD | CLONE_PARENT))) {
        return -EINVAL;
    }
    return create((struct clone_arguments){given.flags | given.exit_signal,
                                           given.stack + given.stack_size, given.parent_tid,
                                           given.child_tid, given.tls, given.pidfd});
}

long sys_fork(void) {
    return sys_clone(SIGCHLD, 0, 0, 0, 0);
}

long sys_vfork(void) {
    return sys_clone(CLONE_VM | CLONE_VFORK | SIGCHLD, 0, 0, 0, 0);
}
