#include "process/scheduling.h"

#include "clock.h"
#include "ipc/cpu.h"
#include "ipc/scheduling_attributes.h"
#include "process/credentials.h"
#include "process/slots.h"
#include "stubs.h"
#include "text.h"

#include <linux/ioprio.h>
#include <linux/sched.h>
#include <sys/resource.h>

enum {
    LARGEST_ATTRIBUTES = 56,
    IO_LEVELS = 8,
    NICE_VALUES_PER_IO_LEVEL = 5,
};

void scheduling_inherit(struct scheduling *child) {
    if (current_thread()->record) {
        *child = current_thread()->record->scheduling;
        return;
    }
    *child =
        (struct scheduling){.policy = shared->boot.scheduling_policy, .nice = shared->boot.nice};
    memcpy(child->affinity, shared->boot.affinity, sizeof child->affinity);
}

void scheduling_after_fork(struct scheduling *child) {
    child->nice = child->resets_on_fork && child->nice < 0 ? 0 : child->nice;
    child->resets_on_fork = false;
}

static long find(int tid, struct thread_record **thread) {
    if (tid < 0) {
        return -EINVAL;
    }
    if (tid == INIT_PID) {
        *thread = thread_record_at(HOUSEKEEPER_SLOT); /* Both have what the sandbox started with. */
        return 0;
    }
    *thread =
        tid == 0 || tid == current_thread()->tid ? current_thread()->record : thread_find(tid);
    return *thread ? 0 : -ESRCH;
}

static bool may_change(const struct thread_record *thread) {
    return thread->process != HOUSEKEEPER_SLOT &&
           credentials_may_control((int)process_status(thread->process).pid);
}

static struct scheduling_attributes attributes_of(const struct thread_record *thread) {
    return (struct scheduling_attributes){
        .size = sizeof(struct scheduling_attributes),
        .policy = (uint32_t)thread->scheduling.policy,
        .flags = thread->scheduling.resets_on_fork ? SCHED_FLAG_RESET_ON_FORK : 0,
        .nice = thread->scheduling.nice,
    };
}

static bool is_known_policy(uint32_t policy) {
    return policy <= SCHED_BATCH || policy == SCHED_IDLE || policy == SCHED_DEADLINE;
}

static long apply(struct thread_record *thread, struct scheduling_attributes wanted) {
    wanted.nice =
        wanted.nice < PRIO_MIN ? PRIO_MIN : (wanted.nice < PRIO_MAX ? wanted.nice : PRIO_MAX - 1);
    if (!is_known_policy(wanted.policy)) {
        return -EINVAL;
    }
    memcpy(request_buffer(), &wanted, sizeof wanted);
    long result = may_change(thread) ? core_set_scheduling(thread->tid) : -EPERM;
    if (result == 0) {
        thread->scheduling.policy = (int32_t)wanted.policy;
        thread->scheduling.nice =
            wanted.policy == SCHED_IDLE ? thread->scheduling.nice : wanted.nice;
        thread->scheduling.resets_on_fork = wanted.flags & SCHED_FLAG_RESET_ON_FORK;
    }
    return result;
}

long sys_sched_setattr(int tid, guest_ptr address, unsigned flags) {
    struct thread_record *thread = NULL;
    struct scheduling_attributes wanted = {0};
    long result = !address || flags ? -EINVAL : copy_in(&wanted.size, address, sizeof wanted.size);
    size_t size = wanted.size ? wanted.size : sizeof wanted;
    if (result == 0) {
        result = size < sizeof wanted ? -E2BIG
                                      : copy_in_growing(&wanted, sizeof wanted, address, size, 0);
    }
    result = result < 0 ? result : find(tid, &thread);
    return result < 0
               ? result
               : (wanted.flags & ~SCHED_FLAG_RESET_ON_FORK ? -EINVAL : apply(thread, wanted));
}

long sys_sched_getattr(int tid, guest_ptr address, unsigned size, unsigned flags) {
    struct thread_record *thread = NULL;
    long result =
        !address || flags || size < sizeof(struct scheduling_attributes) || size > PAGE_BYTES
            ? -EINVAL
            : find(tid, &thread);
    if (result < 0) {
        return result;
    }
    struct {
        struct scheduling_attributes first;
        uint32_t utilisation[2];
    } answer = {.first = attributes_of(thread)};
    answer.first.size = (uint32_t)smaller(size, LARGEST_ATTRIBUTES);
    return copy_out(address, &answer, answer.first.size);
}

/* A policy of -1 leaves it as it is. */
static long set_policy(int tid, int policy, guest_ptr parameters) {
    struct thread_record *thread = NULL;
    uint32_t priority = 0;
    long result =
        parameters && tid >= 0 ? copy_in(&priority, parameters, sizeof priority) : -EINVAL;
    result = result < 0 ? result : find(tid, &thread);
    if (result < 0) {
        return result;
    }
    struct scheduling_attributes wanted = attributes_of(thread);
    wanted.priority = priority;
    if (policy >= 0) {
        wanted.policy = (uint32_t)policy & ~SCHED_RESET_ON_FORK;
        wanted.flags = policy & SCHED_RESET_ON_FORK ? SCHED_FLAG_RESET_ON_FORK : 0;
    }
    return apply(thread, wanted);
}

long sys_sched_setscheduler(int tid, int policy, guest_ptr parameters) {
    return policy < 0 ? -EINVAL : set_policy(tid, policy, parameters);
}

long sys_sched_setparam(int tid, guest_ptr parameters) {
    return set_policy(tid, -1, parameters);
}

long sys_sched_getscheduler(int tid) {
    struct thread_record *thread = NULL;
    long result = find(tid, &thread);
    return result < 0 ? result
                      : thread->scheduling.policy |
                            (thread->scheduling.resets_on_fork ? SCHED_RESET_ON_FORK : 0);
}

long sys_sched_getparam(int tid, guest_ptr parameters) {
    struct thread_record *thread = NULL;
    int priority = 0;
    long result = parameters ? find(tid, &thread) : -EINVAL;
    return result < 0 ? result : copy_out(parameters, &priority, sizeof priority);
}

long sys_sched_rr_get_interval(int tid, guest_ptr address) {
    struct thread_record *thread = NULL;
    struct timespec tick = timespec_from(shared->boot.coarse_clock_nanos);
    long result = find(tid, &thread);
    return result < 0 ? result : copy_out(address, &tick, sizeof tick);
}

long sys_sched_getaffinity(int tid, unsigned size, guest_ptr mask) {
    struct thread_record *thread = NULL;
    uint32_t needed = shared->boot.affinity_size;
    if (size < needed || size % sizeof(long) != 0) {
        return -EINVAL;
    }
    long result =
        find(tid, &thread) < 0 ? -ESRCH : copy_out(mask, thread->scheduling.affinity, needed);
    return result < 0 ? result : needed;
}

/* The CPUs that the sandbox started with are all that it has. */
long sys_sched_setaffinity(int tid, unsigned size, guest_ptr address) {
    struct thread_record *thread = NULL;
    uint8_t mask[AFFINITY_BYTES] = {0};
    if (copy_in(mask, address, smaller(size, sizeof mask)) < 0) {
        return -EFAULT;
    }
    if (find(tid, &thread) < 0) {
        return -ESRCH;
    }
    for (size_t i = 0; i < sizeof mask; i++) {
        mask[i] &= shared->boot.affinity[i];
    }
    memcpy(request_buffer(), mask, sizeof mask);
    long result = may_change(thread) ? core_set_affinity(thread->tid) : -EPERM;
    if (result == 0) {
        memcpy(thread->scheduling.affinity, mask, sizeof mask);
    }
    return result;
}

/* The next thread, from `*slot` on, that the arguments of getpriority name. */
static struct thread_record *next_named(unsigned which, int id, uint32_t *slot) {
    struct thread_record *thread = NULL;
    if (which == PRIO_PROCESS) {
        return (*slot)++ == 0 && find(id, &thread) == 0 ? thread : NULL;
    }
    int group = id ? id : current_process()->record->group;
    uint32_t user = id ? (uint32_t)id : current_credentials()->user.real;
    while (++*slot < tables()->thread_pool.extent) {
        thread = thread_record_at(*slot);
        bool matches = which == PRIO_PGRP ? process_record_at(thread->process)->group == group
                                          : shared->credentials[thread->process].user.real == user;
        if (thread->ticket && thread->tid && *slot != HOUSEKEEPER_SLOT && matches) {
            return thread;
        }
    }
    return NULL;
}

long sys_getpriority(unsigned which, int id) {
    long highest = which > PRIO_USER ? -EINVAL : -ESRCH;
    uint32_t slot = 0;
    for (const struct thread_record *thread;
         which <= PRIO_USER && (thread = next_named(which, id, &slot));) {
        long priority = PRIO_MAX - thread->scheduling.nice;
        highest = priority > highest ? priority : highest;
    }
    return highest;
}

long sys_setpriority(unsigned which, int id, int nice) {
    long result = which > PRIO_USER ? -EINVAL : -ESRCH;
    uint32_t slot = 0;
    for (struct thread_record *thread;
         which <= PRIO_USER && (thread = next_named(which, id, &slot));) {
        struct scheduling_attributes wanted = attributes_of(thread);
        wanted.nice = nice;
        long changed = apply(thread, wanted);
        changed = changed == -EPERM && may_change(thread) ? -EACCES : changed;
        result = changed < 0 || result == -ESRCH ? changed : result;
    }
    return result;
}

/* Without a class of its own, a thread has the one that follows from its scheduling. */
static long effective_io_priority(const struct scheduling *scheduling) {
    if (scheduling->io_priority >> IOPRIO_CLASS_SHIFT != IOPRIO_CLASS_NONE) {
        return scheduling->io_priority;
    }
    int class = scheduling->policy == SCHED_IDLE ? IOPRIO_CLASS_IDLE : IOPRIO_CLASS_BE;
    return class << IOPRIO_CLASS_SHIFT | (scheduling->nice - PRIO_MIN) / NICE_VALUES_PER_IO_LEVEL;
}

/* `who` counts from 1, where getpriority counts from 0. */
long sys_ioprio_get(unsigned who, int id) {
    unsigned which = who - IOPRIO_WHO_PROCESS;
    long best = which > PRIO_USER ? -EINVAL : -ESRCH;
    uint32_t slot = 0;
    for (const struct thread_record *thread;
         which <= PRIO_USER && (thread = next_named(which, id, &slot));) {
        long priority = which == PRIO_PROCESS ? thread->scheduling.io_priority
                                              : effective_io_priority(&thread->scheduling);
        best = best < 0 || priority < best ? priority : best;
    }
    return best;
}

/* It is only remembered: fs does most I/O, for all threads alike. */
long sys_ioprio_set(unsigned who, int id, uint16_t priority) {
    unsigned which = who - IOPRIO_WHO_PROCESS;
    int class = priority >> IOPRIO_CLASS_SHIFT;
    if (class == IOPRIO_CLASS_RT) {
        return -EPERM;
    }
    unsigned level = priority & IOPRIO_PRIO_MASK;
    if (class > IOPRIO_CLASS_IDLE || (class == IOPRIO_CLASS_NONE && level) ||
        (class == IOPRIO_CLASS_BE && level >= IO_LEVELS) || which > PRIO_USER) {
        return -EINVAL;
    }
    long result = -ESRCH;
    uint32_t slot = 0;
    for (struct thread_record *thread; (thread = next_named(which, id, &slot));) {
        if (!may_change(thread)) {
            return -EPERM;
        }
        thread->scheduling.io_priority = priority;
        result = 0;
    }
    return result;
}

static long priority_bound(int policy, long real_time_bound) {
    if (policy == SCHED_FIFO || policy == SCHED_RR) {
        return real_time_bound;
    }
    return is_known_policy((uint32_t)policy) ? 0 : -EINVAL;
}

long sys_sched_get_priority_max(int policy) {
    return priority_bound(policy, 99);
}

long sys_sched_get_priority_min(int policy) {
    return priority_bound(policy, 1);
}

long sys_getcpu(guest_ptr cpu_address, guest_ptr node_address) {
    uint32_t both = cpu_and_node();
    uint32_t cpu = both & 0xfff;
    uint32_t node = both >> 12;
    long result = copy_out_if_wanted(cpu_address, &cpu, sizeof cpu);
    return result < 0 ? result : copy_out_if_wanted(node_address, &node, sizeof node);
}
