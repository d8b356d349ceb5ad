#include "kvm/calls.h"

#include "ipc/monitor.h"
#include "ipc/pinned_fds.h"
#include "kvm/descriptors.h"
#include "kvm/gdb/debugger.h"
#include "kvm/loader.h"
#include "kvm/machine.h"
#include "kvm/memory.h"
#include "kvm/porter.h"
#include "kvm/signals.h"
#include "kvm/tasks.h"

#include <asm/prctl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <sys/resource.h>

enum {
    CALL_INSTRUCTION_SIZE = 2
};

enum argument_kind {
    NUMBER,
    POINTER, /* to bytes that hold no further pointer */
    RANGE,   /* an address, and its size in the next argument */
    DESCRIPTOR,
};

struct call_rule {
    bool is_forwarded;
    uint8_t kinds[6];
    long (*serve)(const struct guest_call *call);
};

static long forward(const struct guest_call *call, const uint8_t kinds[6]) {
    uint64_t checked[6];
    for (int i = 0; i < 6; i++) {
        uint64_t value = call->arguments[i];
        if (kinds[i] == DESCRIPTOR && descriptor_is_pinned_for_monitor((uint32_t)value)) {
            return -EBADF;
        }
        if (kinds[i] == RANGE && i < 5 && !guest_has_range(value, call->arguments[i + 1])) {
            return -ENOMEM;
        }
        checked[i] = kinds[i] == POINTER ? guest_pointer(value) : value;
    }
    long result = host_if_calm(call->number, checked[0], checked[1], checked[2], checked[3],
                               checked[4], call->number == SYS_futex ? checked[5] : GUESTS_CALL);
    /* The guest must not notice a debugger's interruption. */
    return result == -EINTR && current_thread()->attention == DEBUGGER_CALLS ? -NOT_STARTED
                                                                             : result;
}

static long serve_futex(const struct guest_call *call) {
    uint32_t command = (uint32_t)call->arguments[1] & (uint32_t)FUTEX_CMD_MASK;
    /* A private wake never touches its word, so the kernel would accept guest_pointer's. */
    if (command == FUTEX_WAKE && (int64_t)call->arguments[0] < 0) {
        return call->arguments[0] % sizeof(uint32_t) ? -EINVAL : -EFAULT;
    }
    bool has_count =
        command == FUTEX_REQUEUE || command == FUTEX_CMP_REQUEUE || command == FUTEX_WAKE_OP;
    return forward(
        call, (const uint8_t[6]){POINTER, NUMBER, NUMBER, has_count ? NUMBER : POINTER, POINTER});
}

static long serve_transfer(const struct guest_call *call) {
    long result = forward(call, (const uint8_t[6]){DESCRIPTOR, POINTER});
    porter_consider(current_thread(), call->arguments[4]);
    return result;
}

static long serve_prctl(const struct guest_call *call) {
    switch (call->arguments[0]) {
    case PR_SET_SYSCALL_USER_DISPATCH:
        current_thread()->syscall_entry = call->arguments[2];
        return 0;
    case PR_SET_PDEATHSIG:
    case PR_SET_CHILD_SUBREAPER:
    case PR_SET_TIMERSLACK:
    case PR_GET_TIMERSLACK:
        return forward(call, (const uint8_t[6]){NUMBER});
    case PR_GET_PDEATHSIG:
    case PR_SET_NAME:
    case PR_GET_NAME:
        return forward(call, (const uint8_t[6]){NUMBER, POINTER});
    default:
        return -EINVAL;
    }
}

static long serve_arch_prctl(const struct guest_call *call) {
    struct vcpu *vcpu = &current_thread()->vcpu;
    struct segment_bases bases = vcpu_bases(vcpu);
    uint64_t operation = call->arguments[0];
    guest_ptr address = call->arguments[1];
    if (operation == ARCH_GET_FS) {
        return guest_write(address, &bases.fs, sizeof bases.fs);
    }
    if (operation != ARCH_SET_FS && operation != ARCH_SET_GS) {
        return -EINVAL;
    }
    if (!is_user_address(address)) {
        return -EPERM;
    }
    *(operation == ARCH_SET_FS ? &bases.fs : &bases.gs) = address;
    vcpu_set_bases(vcpu, bases);
    return 0;
}

/* The page tables, the whole of the stack and an exec's vectors count as the process's data. */
static rlim_t with_room_for_monitor(rlim_t limit, rlim_t ceiling) {
    const uint64_t rest_of_monitor = 16 << 20;
    uint64_t room = sizeof *system_area + loader_stack_size() + rest_of_monitor;
    return limit < ceiling ? limit + lesser(room, ceiling - limit) : limit;
}

static long serve_prlimit(const struct guest_call *call) {
    uint64_t pid = call->arguments[0];
    uint32_t resource = (uint32_t)call->arguments[1];
    bool is_memory = resource == RLIMIT_AS || resource == RLIMIT_DATA;
    if ((resource != RLIMIT_STACK && !is_memory) || !call->arguments[2]) {
        return forward(call, (const uint8_t[6]){NUMBER, NUMBER, POINTER, POINTER});
    }
    struct rlimit limit;
    struct rlimit current = {0};
    if (guest_read(&limit, call->arguments[2], sizeof limit) < 0) {
        return -EFAULT;
    }
    if (limit.rlim_cur > limit.rlim_max) {
        return -EINVAL;
    }
    if (!is_memory) {
        /* Under a larger one, the next exec would put the monitor among the guest's addresses. */
        limit.rlim_cur = lesser(limit.rlim_cur, LARGEST_GUEST_STACK);
    } else if (host(SYS_prlimit64, pid, resource, NULL, &current) == 0) {
        limit.rlim_cur = with_room_for_monitor(limit.rlim_cur, current.rlim_max);
        limit.rlim_max = with_room_for_monitor(limit.rlim_max, current.rlim_max);
    }
    return host(SYS_prlimit64, pid, resource, &limit, guest_pointer(call->arguments[3]));
}

/* The runtime stacks the plan's filter before the program starts. That filter refuses this call. */
static long serve_seccomp(const struct guest_call *call) {
    struct sock_fprog filter;
    if (guest_read(&filter, call->arguments[2], sizeof filter) < 0) {
        return -EFAULT;
    }
    filter.filter = (struct sock_filter *)guest_pointer((uintptr_t)filter.filter);
    return host(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter);
}

#define FORWARD(...)                                                                               \
    {                                                                                              \
        .is_forwarded = true, .kinds = { __VA_ARGS__ }                                             \
    }
#define SERVE(function)                                                                            \
    { .serve = (function) }

static const struct call_rule rules[] = {
    [SYS_mmap] = SERVE(memory_map),
    [SYS_munmap] = SERVE(memory_unmap),
    [SYS_mprotect] = SERVE(memory_protect),
    [SYS_mremap] = SERVE(memory_remap),
    [SYS_madvise] = SERVE(memory_advise),
    [SYS_msync] = FORWARD(RANGE),
    [SYS_mlock2] = FORWARD(RANGE),
    [SYS_munlock] = FORWARD(RANGE),

    [SYS_clone] = SERVE(task_clone),
    [SYS_execveat] = SERVE(task_execute),
    [SYS_exit] = SERVE(task_exit),
    [SYS_exit_group] = SERVE(task_exit),
    [SYS_set_robust_list] = SERVE(robust_list_set),
    [SYS_set_tid_address] = FORWARD(POINTER),
    [SYS_waitid] = FORWARD(NUMBER, NUMBER, POINTER, NUMBER, POINTER),
    [SYS_setsid] = FORWARD(NUMBER),
    [SYS_setpgid] = FORWARD(NUMBER),
    [SYS_futex] = SERVE(serve_futex),
    [SYS_prctl] = SERVE(serve_prctl),
    [SYS_arch_prctl] = SERVE(serve_arch_prctl),
    [SYS_prlimit64] = SERVE(serve_prlimit),
    [SYS_seccomp] = SERVE(serve_seccomp),
    [SYS_getrusage] = FORWARD(NUMBER, POINTER),
    [SYS_sched_yield] = FORWARD(NUMBER),
    [SYS_clock_gettime] = FORWARD(NUMBER, POINTER),
    [SYS_getrandom] = FORWARD(POINTER),

    [SYS_rt_sigaction] = SERVE(signals_set_action),
    [SYS_rt_sigprocmask] = SERVE(signals_set_mask),
    [SYS_sigaltstack] = SERVE(signals_set_stack),
    [SYS_rt_sigpending] = FORWARD(POINTER),
    [SYS_rt_sigtimedwait] = FORWARD(POINTER, POINTER, POINTER),
    [SYS_rt_sigqueueinfo] = FORWARD(NUMBER, NUMBER, POINTER),
    [SYS_rt_tgsigqueueinfo] = FORWARD(NUMBER, NUMBER, NUMBER, POINTER),
    [SYS_kill] = FORWARD(NUMBER),

    [SYS_close] = SERVE(descriptor_close),
    [SYS_read] = FORWARD(DESCRIPTOR, POINTER),
    [SYS_write] = FORWARD(DESCRIPTOR, POINTER),
    [SYS_pread64] = SERVE(serve_transfer),
    [SYS_pwrite64] = SERVE(serve_transfer),
    [SYS_lseek] = FORWARD(DESCRIPTOR),
    [SYS_fsync] = FORWARD(DESCRIPTOR),
    [SYS_fstat] = FORWARD(DESCRIPTOR, POINTER),
    [SYS_ftruncate] = FORWARD(DESCRIPTOR),
    [SYS_fcntl] = FORWARD(DESCRIPTOR, NUMBER, POINTER),
    [SYS_ppoll] = FORWARD(POINTER, NUMBER, POINTER, POINTER),
    [SYS_utimensat] = FORWARD(DESCRIPTOR, POINTER, POINTER),
};

static long serve_by_rule(const struct guest_call *call) {
    if (call->number >= sizeof rules / sizeof *rules) {
        return -ENOSYS;
    }
    const struct call_rule *rule = &rules[call->number];
    if (rule->serve) {
        return rule->serve(call);
    }
    return rule->is_forwarded ? forward(call, rule->kinds) : -ENOSYS;
}

static void give_gs_to_program(struct vcpu *vcpu, const struct guest_call *call) {
    if (call->arguments[1] && is_user_address(call->arguments[2])) {
        struct segment_bases bases = vcpu_bases(vcpu);
        bases.gs = call->arguments[2];
        vcpu_set_bases(vcpu, bases);
    }
}

void calls_serve(struct thread *thread) {
    struct guest_call call = vcpu_call(&thread->vcpu);
    long result;
    switch (call.number) {
    case SYS_rt_sigreturn:
        result = signals_return(thread);
        if (result == 0) {
            debugger_after_signal_return(thread);
            return;
        }
        break;
    case MONITOR_RETURN_TO_PROGRAM:
        if (debugger_return_to_program(thread, call.arguments[0])) {
            give_gs_to_program(&thread->vcpu, &call);
            return;
        }
        result = 0;
        break;
    case MONITOR_PROGRAM_LOADED:
        result = debugger_attach(thread, &call);
        break;
    case DOORBELL_SYSCALL:
        result = forward(&call, (const uint8_t[6]){NUMBER, NUMBER});
        break;
    default:
        result = serve_by_rule(&call);
        break;
    }
    if (result == -NOT_STARTED) {
        struct registers registers = vcpu_registers(&thread->vcpu);
        registers.rip -= CALL_INSTRUCTION_SIZE;
        vcpu_set_registers(&thread->vcpu, &registers);
    } else {
        vcpu_set_result(&thread->vcpu, result);
    }
}
