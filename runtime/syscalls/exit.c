/* Ending a thread or a process. */
#include "files/descriptions.h"
#include "files/range_locks.h"
#include "process/slots.h"
#include "process/thread_end.h"
#include "ptrace/stops.h"
#include "signals/signals.h"
#include "tree/host/watching.h"

#include <sys/wait.h>

_Noreturn void gate_exit_thread(_Atomic uint32_t *in_use, int status);

/* With other threads still running, the closing is left to the parent or the housekeeper. */
long sys_exit_group(int status) {
    struct process *process = current_process();
    stop_before_end(W_EXITCODE(status & 0xff, 0), true, NULL);
    if (process->runs_beside_parent) {
        thread_wake_joiner(current_thread());
    }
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
    if (!thread->process->threaded || thread->process->runs_beside_parent) {
        return sys_exit_group(status);
    }
    stop_before_end(W_EXITCODE(status & 0xff, 0), false, NULL);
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
