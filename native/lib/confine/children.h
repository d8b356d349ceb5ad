/* Waiting for a child under a filter, which has waitid and not wait4. */
#pragma once

#include "ipc/waiting.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As wait4. */
static inline pid_t wait_for_child(pid_t pid, int *status, int options, struct rusage *usage) {
    struct child_selector child = child_selector_of(pid);
    siginfo_t info = {0};
    long result = syscall(SYS_waitid, child.type, child.id, &info, options | WEXITED, usage);
    if (status) {
        *status = wait_status_of(&info);
    }
    return result < 0 ? -1 : info.si_pid;
}
