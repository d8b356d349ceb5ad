/*
 * What the guest's init does in every engine. It forwards the launcher's
 * signals, collects children and ends the sandbox with the workload. The core service and the host
 * engine's init each call these from their own loop.
 *
 * The processes that are left when the workload ends get a grace period, because many are about to
 * end: they have just been signalled, or their input has ended with it. Init kills and counts the
 * rest, and the launcher says so.
 */
#pragma once

#include "lib/service/service.h"

#include <sys/types.h>

/* The first sources of events. The caller's own follow. */
enum init_event {
    INIT_EVENT_SIGNAL,
    INIT_EVENT_CHILD,
    INIT_EVENT_HANG_UP, /* The sandbox has lost something that it cannot outlive. */
    INIT_EVENT_COUNT,
};

struct child_changes {
    bool workload_is_suspended; /* by a signal of job control */
    bool workload_has_ended;
    bool helper_has_ended;
    int helper_status;
    bool none_is_left;
};

/* Creates the epoll set. Adds the descriptors that init keeps, and returns the list's new end. */
int *init_prepare(const struct core_setup *setup, int *list);

/* For epoll_wait: the milliseconds until init has something to do, or -1. */
int init_timeout(void);

/* For INIT_EVENT_SIGNAL: the byte that the launcher has sent, or -1 if it is gone. */
int init_take_signal(void);

/* `foreground_group` is the guest's word, and may be 0. */
void init_forward_signal(int forwarded, pid_t foreground_group);

/* For INIT_EVENT_CHILD. `helper` is a process that is LiteShield's and not the workload's, or 0. */
struct child_changes init_collect_children(pid_t helper);

pid_t init_workload_pid(void);
bool init_workload_has_ended(void);
bool init_grace_is_over(void);
int init_workload_status(void);    /* as from wait */
int init_workload_exit_code(void); /* as from a shell */

/* Kills and collects every guest process. `helper` is not counted. */
void init_kill_leftovers(pid_t helper);
