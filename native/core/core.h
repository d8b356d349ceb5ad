/*
 * The core service: process 1 of the guest's PID namespace.
 *
 * Being init makes it safe from the guest's signals, lets it use the guest's process IDs, keeps its
 * own `kill` from reaching anything else, and ends every guest process when it exits. It has one
 * thread, and no request makes it wait.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum core_event {
    CORE_EVENT_WAKE,
    CORE_EVENT_FORWARDED_SIGNAL,
    CORE_EVENT_CHILD,
    CORE_EVENT_MANAGER,
    CORE_EVENT_JOINED_WORKLOAD_ENDED,
    CORE_EVENT_PROCESS_ENDED,
    CORE_EVENT_STREAM_READY,
};

/*
 * Starts watching the processes that the guest has announced, if it `has_waited` or they are
 * urgent. Returns the milliseconds until it must run again, or -1.
 */
int processes_watch_new(bool has_waited);
void processes_handle_end(uint32_t index);

/* Collects the workload and orphans. */
void processes_collect(void);

/* Exits with the workload's status if it has ended, and what it has left has had its moment. */
void processes_end_if_due(void);

void streams_setup(void);
void streams_handle_ready(uint32_t stream);
/* Closes those for which the guest has no descriptor any more. */
void streams_close_unused(void);

/* For `run --gdb`. The second takes the workload's wait status. */
void debugger_setup(void);
void debugger_tell_end(int status);
