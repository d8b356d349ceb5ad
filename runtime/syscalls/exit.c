/* Ending, and waiting for children to end. */
#include "files/descriptions.h"
#include "files/range_locks.h"
#include "ipc/waiting.h"
#include "process/credentials.h"
#include "process/pidfd.h"
#include "process/slots.h"
#include "process/thread_end.h"
#include "signals/signals.h"
#include "trace/trace.h"
#include "tree/host/watching.h"

#include <limits.h>
#include <sys/wait.h>

_Noreturn void gate_exit_thread(_Atomic uint32_t *in_use, int status);

/* With other threads still running, the closing is left to the parent or the housekeeper. */
long sys_exit_group(int status) {
    struct process *process = current_process();
    if (process->pid == shared->boot.workload_pid) {
        watching_stop();
    }
    if (!process->threaded) {
        range_locks_release_all(process->record, (uint32_t)process->pid);
        tables_lock();
        descriptors_close_all(process->slot);
        tables_unlock();
        process->record->exited_tidily = true;
    } else {
        processes_expect_death();
    }
    return host(SYS_exit_group, status);
}

long sys_exit(int status) {
    struct thread *thread = current_thread();
    if (!thread->process->threaded) {
        return sys_exit_group(status);
    }
    long result = thread_begin_end();
    if (result < 0) {
        return result;
    }
    tables_lock(); /* Whoever looks through the threads' holds does so under it. */
    thread->record = NULL;
    tables_unlock();
    thread_slot_free(thread->slot);
    thread_complete_end();
    gate_exit_thread(&thread->in_use, status);
}

long sys_wait4(int pid, guest_ptr status_address, int options, guest_ptr usage) {
    const int known = WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD | __WCLONE | __WALL;
    if (options & ~known) {
        return -EINVAL;
    }
    if (pid == INT_MIN) {
        return -ESRCH;
    }
    if (!(options & WNOHANG)) {
        trace_before_waiting();
    }
    struct child_selector wanted = child_selector_of(pid);
    siginfo_t info = {0};
    long result = restartable(
        host_interruptible(SYS_waitid, wanted.type, wanted.id, &info, options | WEXITED, usage));
    pid_t child = info.si_pid;
    if (result < 0 || child == 0) {
        return result;
    }
    int status = wait_status_of(&info);
    if (WIFEXITED(status) || WIFSIGNALED(status)) {
        processes_reap_child(child);
    }
    return copy_out_if_wanted(status_address, &status, sizeof status) < 0 ? -EFAULT : child;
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
    if (blocks && !(options & WNOHANG)) {
        trace_before_waiting();
    }
    long result = restartable(
        host_interruptible(SYS_waitid, type, id, &info, options | (blocks ? 0 : WNOHANG), usage));
    if (result < 0 || (!blocks && !(options & WNOHANG) && info.si_pid == 0)) {
        return result < 0 ? result : -EAGAIN;
    }
    credentials_name_sender(&info);
    if (info.si_code == CLD_EXITED || info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED) {
        processes_reap_child(info.si_pid);
    }
    return copy_out_if_wanted(info_address, &info,
                              offsetof(siginfo_t, si_status) + sizeof info.si_status);
}
