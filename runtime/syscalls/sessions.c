/*
 * Processes' relations. The kernel checks and makes each change, and the records keep a copy,
 * because terminals have to ask about any process at every read.
 */
#include "process/slots.h"
#include "tables.h"

long sys_getpid(void) {
    return current_process()->pid;
}

long sys_getppid(void) {
    const struct process *process = current_process();
    int slot = process_parent(process->slot);
    if (slot < 0 && process->record->parent.pid) {
        /* The parent has died, and its children may be on their way to a subreaper. */
        processes_reap();
        tables_lock();
        slot = process_parent(process->slot);
        tables_unlock();
    }
    return slot < 0 ? INIT_PID : process_status((uint32_t)slot).pid;
}

/* NULL if there is no such process. One that has ended counts until its parent collects it. */
static const struct process_record *record_of(int pid) {
    static const struct process_record init = {.group = INIT_PID, .session = INIT_PID};
    if (pid == INIT_PID) {
        return &init;
    }
    if (pid == 0 || pid == current_process()->pid) {
        return current_process()->record;
    }
    const struct thread_record *thread = pid > 0 ? thread_find(pid) : NULL;
    if (thread) {
        return process_record_at(thread->process);
    }
    int slot = pid > 0 && host(SYS_kill, pid, 0) == 0 ? process_find_even_dead(pid) : -1;
    return slot < 0 ? NULL : process_record_at(slot);
}

long sys_getpgid(int pid) {
    const struct process_record *record = record_of(pid);
    return record ? record->group : -ESRCH;
}

long sys_getpgrp(void) {
    return sys_getpgid(0);
}

long sys_getsid(int pid) {
    const struct process_record *record = record_of(pid);
    return record ? record->session : -ESRCH;
}

long sys_setpgid(int pid, int group) {
    pid = pid ? pid : current_process()->pid;
    tables_lock();
    long result = host(SYS_setpgid, pid, group);
    int slot = result == 0 ? process_find_even_dead(pid) : -1;
    if (slot >= 0) {
        process_record_at(slot)->group = group ? group : pid;
    }
    tables_unlock();
    return result;
}

long sys_setsid(void) {
    struct process_record *record = current_process()->record;
    tables_lock();
    long session = host(SYS_setsid);
    if (session > 0) {
        record->group = record->session = (int32_t)session;
        shared->left_terminal[current_process()->slot] = false;
    }
    tables_unlock();
    return session;
}
