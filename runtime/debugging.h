/* Under `run --gdb` the monitor has to see where the runtime ends and the program goes on. */
#pragma once

#include "ipc/monitor.h"
#include "ipc/start_stack.h"
#include "tables.h"
#include "thread.h"

static inline void debugging_announce_program(const struct thread *thread, bool is_first) {
    if (shared->boot.debugged && thread->process->pid == shared->boot.workload_pid) {
        host(MONITOR_PROGRAM_LOADED, stack_parse((uint64_t *)thread->registers.rsp).auxiliary,
             thread->process->record->program_path, is_first);
    }
}

/* It comes back if a signal has to be delivered first, or if this process is not the one debugged.
 */
static inline void debugging_return_to_program(const struct thread *thread) {
    if (shared->boot.debugged) {
        host_interruptible(MONITOR_RETURN_TO_PROGRAM, &thread->registers, thread->has_program_gs,
                           thread->program_gs);
    }
}
