/* Calls about the running thread: its registers, its name and its robust futexes. */
#include "ipc/cpu.h"
#include "proc/thread_names.h"
#include "process/credentials.h"
#include "requests.h"
#include "segment_bases.h"
#include "tables.h"
#include "text.h"

#include <asm/prctl.h>
#include <linux/capability.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/sched.h>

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
        return operation == ARCH_SET_GS ? gs_set_for_program(address) : gs_get_for_program(address);
    }
    if (operation == ARCH_GET_CPUID || operation == ARCH_SET_CPUID) {
        return operation == ARCH_GET_CPUID ? 1 : -ENODEV; /* as on a CPU that cannot trap it */
    }
    bool is_known = operation == ARCH_SET_FS || operation == ARCH_GET_FS;
    return is_known ? segment_bases_control(operation, address) : -EINVAL;
}

static long set_name(guest_ptr text) {
    char name[NAME_SIZE] = {0};
    if (guarded_copy_text(name, text, sizeof name - 1) < 0) {
        return -EFAULT;
    }
    thread_name_forget(current_thread()->slot);
    memcpy(current_thread()->name, name, sizeof name);
    return host(SYS_prctl, PR_SET_NAME, name);
}

long sys_prctl(int option, unsigned long argument, long third, long fourth, long fifth) {
    struct process_record *record = current_process()->record;
    bool has_more = third || fourth || fifth;
    switch (option) {
    case PR_SET_NAME:
        return set_name(argument);
    case PR_GET_NAME:
        thread_name_settle();
        return host(SYS_prctl, option, argument);
    case PR_SET_PDEATHSIG:
    case PR_GET_PDEATHSIG:
    case PR_SET_TIMERSLACK:
    case PR_GET_TIMERSLACK:
        return host(SYS_prctl, option, argument);
    case PR_SET_DUMPABLE:
        if (argument > 1) {
            return -EINVAL;
        }
        record->is_undumpable = argument == 0; /* Dumps are off either way. */
        return 0;
    case PR_GET_DUMPABLE:
        return !record->is_undumpable;
    case PR_SET_NO_NEW_PRIVS:
        return argument == 1 && !has_more ? 0 : -EINVAL;
    case PR_GET_NO_NEW_PRIVS:
        return argument || has_more ? -EINVAL : 1;
    case PR_GET_SECCOMP:
        return 2;
    case PR_SET_KEEPCAPS:
        if (argument > 1) {
            return -EINVAL;
        }
        current_credentials()->keeps_capabilities = argument;
        return 0;
    case PR_GET_KEEPCAPS:
        return current_credentials()->keeps_capabilities;
    case PR_SET_CHILD_SUBREAPER:
        record->is_subreaper = argument != 0;
        return host(SYS_prctl, option, argument);
    case PR_GET_CHILD_SUBREAPER:
        return copy_out(argument, &(int){record->is_subreaper}, sizeof(int));
    case PRCTL_FUTEX_HASH:
        return shared->boot.futex_slots && argument == FUTEX_HASH_GET_SLOTS
                   ? host(SYS_prctl, option, argument, 0, 0, 0)
                   : -EINVAL;
    case PR_GET_SECUREBITS:
        return 0;
    case PR_CAPBSET_READ:
        return argument <= CAP_LAST_CAP ? 0 : -EINVAL;
    case PR_SET_SECUREBITS:
    case PR_CAPBSET_DROP:
        return -EPERM; /* Nobody has CAP_SETPCAP. */
    case PR_SET_SECCOMP:
        return unsupported_but_optional(REMEDY_HOST_ENGINE, "PR_SET_SECCOMP", -EINVAL);
    case PR_SET_SYSCALL_USER_DISPATCH:
        return unsupported("PR_SET_SYSCALL_USER_DISPATCH", -EINVAL);
    default:
        return -EINVAL; /* Programs probe for hints such as PR_SET_VMA, as on an older kernel. */
    }
}

long sys_set_tid_address(guest_ptr word) {
    current_thread()->clear_tid = word;
    return current_thread()->tid;
}

long sys_gettid(void) {
    return current_thread()->tid;
}
