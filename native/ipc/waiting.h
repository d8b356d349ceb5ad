/*
 * wait4 in terms of waitid. The runtime needs waitid anyway, so with these no process of a sandbox
 * needs both, and the host interface is one call shorter.
 */
#pragma once

#include <sys/wait.h>

struct child_selector {
    idtype_t type;
    int id;
};

/* `pid` is wait4's first argument, and not INT_MIN. */
static inline struct child_selector child_selector_of(int pid) {
    if (pid == -1) {
        return (struct child_selector){P_ALL, 0};
    }
    return pid > 0 ? (struct child_selector){P_PID, pid} : (struct child_selector){P_PGID, -pid};
}

static inline int wait_status_of(const siginfo_t *info) {
    switch (info->si_code) {
    case CLD_EXITED:
        return W_EXITCODE(info->si_status, 0);
    case CLD_KILLED:
        return W_EXITCODE(0, info->si_status);
    case CLD_DUMPED:
        return W_EXITCODE(0, info->si_status) | WCOREFLAG;
    case CLD_CONTINUED:
        return __W_CONTINUED;
    default:
        return W_STOPCODE(info->si_status);
    }
}
