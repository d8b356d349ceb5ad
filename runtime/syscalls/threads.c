/* Calls about the running thread: futexes, its registers and name, and scheduling. */
#include "guest_rules.h"
#include "ipc/cpu.h"
#include "requests.h"
#include "tables.h"
#include "text.h"

#include <asm/prctl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/sched.h>

long sys_futex(guest_ptr word, unsigned operation, long value, guest_ptr timeout, guest_ptr second,
               long bits) {
    unsigned command = operation & FUTEX_CMD_MASK;
    if (!filter_allows_futex_argument1(operation)) {
        /* The C library tests for priority inheritance by unlocking, and then does without. */
        bool locks =
            command == FUTEX_LOCK_PI || command == FUTEX_TRYLOCK_PI || command == FUTEX_LOCK_PI2;
        return locks ? unsupported("priority inheritance", -ENOSYS) : -ENOSYS;
    }
    if (command != FUTEX_WAIT && command != FUTEX_WAIT_BITSET) {
        return host(SYS_futex, word, operation, value, timeout, second, bits);
    }
    long result = host_interruptible(SYS_futex, word, operation, value, timeout, second, bits);
    return timeout ? result : restartable(result);
}

long sys_set_robust_list(guest_ptr head, size_t size) {
    long result = host(SYS_set_robust_list, head, size);
    if (result == 0) {
        current_thread()->robust_list = head;
    }
    return result;
}

long sys_get_robust_list(int tid, guest_ptr head_address, guest_ptr size_address) {
    const struct thread *thread = current_thread();
    size_t size = sizeof(struct robust_list_head);
    if (tid != 0 && tid != thread->tid) {
        return unsupported("another thread's robust list", -EPERM);
    }
    long result = copy_out(size_address, &size, sizeof size);
    return result < 0 ? result : copy_out(head_address, &thread->robust_list, sizeof(guest_ptr));
}

long sys_arch_prctl(unsigned operation, guest_ptr address) {
    if (operation == ARCH_SET_GS || operation == ARCH_GET_GS) {
        return unsupported("the GS register, which the runtime uses", -EINVAL);
    }
    return filter_allows_arch_prctl_argument0(operation) ? host(SYS_arch_prctl, operation, address)
                                                         : -EINVAL;
}

static long set_name(guest_ptr text) {
    char name[NAME_SIZE] = {0};
    if (guarded_copy_text(name, text, sizeof name - 1) < 0) {
        return -EFAULT;
    }
    memcpy(current_thread()->name, name, sizeof name);
    return host(SYS_prctl, PR_SET_NAME, name);
}

long sys_prctl(int option, unsigned long argument) {
    /* Dumps and tracing are off either way, so this is only remembered. */
    static bool undumpable;
    switch (option) {
    case PR_SET_NAME:
        return set_name(argument);
    case PR_GET_NAME:
    case PR_SET_PDEATHSIG:
    case PR_GET_PDEATHSIG:
        return host(SYS_prctl, option, argument);
    case PR_SET_DUMPABLE:
        undumpable = argument > 1 ? undumpable : argument == 0;
        return argument > 1 ? -EINVAL : 0;
    case PR_GET_DUMPABLE:
        return !undumpable;
    case PR_SET_NO_NEW_PRIVS:
        return argument == 1 ? 0 : -EINVAL;
    case PR_GET_NO_NEW_PRIVS:
        return 1;
    case PR_GET_SECCOMP:
        return 2;
    case PR_GET_KEEPCAPS:
    case PR_GET_SECUREBITS:
        return 0;
    case PR_CAPBSET_READ:
        return argument <= CAP_LAST_CAP ? 0 : -EINVAL;
    case PR_SET_CHILD_SUBREAPER:
    case PR_SET_SECCOMP:
    case PR_SET_KEEPCAPS:
    case PR_CAPBSET_DROP:
    case PR_SET_SYSCALL_USER_DISPATCH:
        return unsupported("this option", -EINVAL);
    default:
        return -EINVAL; /* Programs probe for hints such as PR_SET_VMA, as on an older kernel. */
    }
}

long sys_gettid(void) {
    return current_thread()->tid;
}

/* Nothing can change a thread's policy or CPUs, so all have what the sandbox started with. */
static long check_exists(int id) {
    if (id < 0) {
        return -EINVAL;
    }
    return id == 0 ? 0 : host(SYS_kill, id, 0);
}

long sys_sched_getaffinity(int id, unsigned size, guest_ptr mask) {
    uint32_t needed = shared->boot.affinity_size;
    if (size < needed || size % sizeof(long) != 0) {
        return -EINVAL;
    }
    long result = id < 0 ? -ESRCH : check_exists(id);
    result = result < 0 ? result : copy_out(mask, shared->boot.affinity, needed);
    return result < 0 ? result : needed;
}

long sys_sched_getscheduler(int id) {
    long result = check_exists(id);
    return result < 0 ? result : SCHED_NORMAL;
}

long sys_sched_getparam(int id, guest_ptr parameters) {
    int priority = 0;
    long result = parameters ? check_exists(id) : -EINVAL;
    return result < 0 ? result : copy_out(parameters, &priority, sizeof priority);
}

long sys_getpriority(unsigned which, int id) {
    if (which > PRIO_USER) {
        return -EINVAL;
    }
    int slot = which == PRIO_PROCESS && id > 0 ? process_find((uint32_t)id) : -1;
    const struct process_record *record =
        slot < 0 ? current_process()->record : &tables()->processes[slot];
    return which == PRIO_PROCESS && check_exists(id) < 0 ? -ESRCH : 20 - record->nice;
}

long sys_setpriority(unsigned which, int id, int nice) {
    if (which > PRIO_USER) {
        return -EINVAL;
    }
    if (which != PRIO_PROCESS || (id != 0 && id != current_thread()->tid)) {
        return unsupported("another thread's priority", -EPERM);
    }
    long result = host(SYS_setpriority, PRIO_PROCESS, 0, nice);
    if (result == 0) {
        current_process()->record->nice =
            nice < PRIO_MIN ? PRIO_MIN : (nice < PRIO_MAX ? nice : PRIO_MAX - 1);
    }
    return result;
}

static long priority_bound(int policy, long real_time_bound) {
    if (policy == SCHED_FIFO || policy == SCHED_RR) {
        return real_time_bound;
    }
    bool known = policy == SCHED_NORMAL || policy == SCHED_BATCH || policy == SCHED_IDLE ||
                 policy == SCHED_DEADLINE;
    return known ? 0 : -EINVAL;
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
