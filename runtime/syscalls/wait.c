/* Waiting for children, which the kernel knows, and for traced threads, which it does not. */
#include "wait.h"

#include "process/credentials.h"
#include "process/pidfd.h"
#include "process/slots.h"
#include "ptrace/waiting.h"
#include "trace/trace.h"

#include <limits.h>

/* A traced thread that has news nudges this one, which then starts the call again. */
static long wait_for_either(struct child_selector wanted, int options, guest_ptr usage,
                            siginfo_t *info) {
    static const struct rusage unknown;
    enum tracee_news news = tracees_report(wanted, options, info);
    if (news == HAS_NEWS) {
        return copy_out_if_wanted(usage, &unknown, sizeof unknown);
    }
    if (!(options & WNOHANG)) {
        trace_before_waiting();
    }
    long result = host_interruptible(SYS_waitid, wanted.type, wanted.id, info, options, usage);
    if (result == -ECHILD && news == NO_NEWS) {
        result = options & WNOHANG ? 0 : sleep_until(CLOCK_MONOTONIC, NO_DEADLINE);
    }
    if (result == 0 && (info->si_code == CLD_EXITED || info->si_code == CLD_KILLED ||
                        info->si_code == CLD_DUMPED)) {
        processes_reap_child(info->si_pid);
    }
    return restartable(result);
}

static long wait_for_child(struct child_selector wanted, int options, guest_ptr usage,
                           siginfo_t *info) {
    _Atomic bool *is_waiting = &current_thread()->record->waits_for_children;
    atomic_store(is_waiting, true); /* See tracer_notify. */
    long result = wait_for_either(wanted, options, usage, info);
    atomic_store(is_waiting, false);
    return result;
}

long sys_wait4(int pid, guest_ptr status_address, int options, guest_ptr usage) {
    const int known = WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL;
    if (options & ~known) {
        return -EINVAL;
    }
    if (pid == INT_MIN) {
        return -ESRCH;
    }
    siginfo_t info = {0};
    long result = wait_for_child(child_selector_of(pid), options | WEXITED, usage, &info);
    if (result < 0 || info.si_pid == 0) {
        return result;
    }
    int status = wait_status_of(&info);
    return copy_out_if_wanted(status_address, &status, sizeof status) < 0 ? -EFAULT : info.si_pid;
}

long sys_waitid(int type, int id, guest_ptr info_address, int options, guest_ptr usage) {
    siginfo_t info = {0};
    bool blocks = true;
    if (type == P_PIDFD) {
        type = P_PID;
        id = id < 0 ? -EINVAL : (int)pidfd_process(id, &blocks);
        if (id < 0) {
            return id == -ESRCH ? -ECHILD : id;
        }
    }
    if (type != P_ALL && type != P_PID && type != P_PGID) {
        return -EINVAL;
    }
    struct child_selector wanted = {(idtype_t)type, id};
    long result = wait_for_child(wanted, options | (blocks ? 0 : WNOHANG), usage, &info);
    if (result < 0 || (!blocks && !(options & WNOHANG) && info.si_pid == 0)) {
        return result < 0 ? result : -EAGAIN;
    }
    credentials_name_sender(&info);
    return copy_out_if_wanted(info_address, &info,
                              offsetof(siginfo_t, si_status) + sizeof info.si_status);
}
