/* What the debugger knows about a thread. The stub changes it only while all threads are stopped.
 */
#pragma once

#include "ipc/signal_context.h"

#include <stdbool.h>

/* The runtime counts as the kernel: a thread in there goes on, and stops on its way back. */
enum place {
    IN_RUNTIME,
    IN_PROGRAM,
    PARKED,
};

enum course {
    COURSE_RUN,
    COURSE_STEP,
    COURSE_STAY,
};

struct watched {
    _Atomic enum place place; /* Leaving IN_PROGRAM publishes the registers to the stub. */
    _Atomic enum course course;
    _Atomic bool is_called; /* the stub has sent it SIGSYS */
    bool has_run;           /* It has been in the program, so GDB is told of it. */
    bool is_in_syscall;
    uint64_t syscall;
    struct registers registers;
    uint64_t fs_base;
};
