/* GDB's commands. The caller holds the stop lock, and no thread is in the program. */
#pragma once

#include "kvm/thread.h"

enum stop_kind {
    STOP_NONE,
    STOP_START,
    STOP_STEP,
    STOP_BREAKPOINT,
    STOP_SIGNAL,
    STOP_FAULT,
    STOP_SYSCALL_ENTRY,
    STOP_SYSCALL_RETURN,
};

struct stop {
    enum stop_kind kind;
    uint64_t number;   /* of the signal or the syscall */
    bool is_passed_on; /* GDB's answer to a fault */
};

/* Takes the addresses of the program's auxiliary vector and path. */
void session_start(guest_ptr auxiliary, guest_ptr path, bool is_first_program);

/* Reports the stop, and serves GDB until it sets the threads' courses. False if it has left. */
bool session_serve(struct thread *thread, struct stop *stop);

/* Any thread may ask at any time. */
bool session_catches(uint64_t syscall);
