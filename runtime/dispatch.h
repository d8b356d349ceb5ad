/* From a syscall's number to its handler. The table is generated from the catalogue. */
#pragma once

#include "thread.h"

typedef long syscall_handler(long a0, long a1, long a2, long a3, long a4, long a5);

struct syscall_entry {
    uint16_t handler; /* its index in syscall_handlers, or 0 if the call is not served */
    bool probe;       /* libraries try it and fall back on ENOSYS */
    bool known;
    uint16_t through; /* the call that the policy has to allow as well, or 0 */
};

extern const struct syscall_entry syscall_table[SYSCALL_LIMIT];

/* Every exec relocates these, so they lie close together. */
extern syscall_handler *const syscall_handlers[];

/* The handler of calls that the kernel serves as they are, and that do not sleep. */
syscall_handler forward_to_kernel;

/*
 * Calls that the runtime makes as a program would, as in own_call(SYS_name, arguments...). The
 * second kind is for work that a user has asked for, which the policy may refuse.
 */
long serve_own_call(long a0, long a1, long a2, long a3, long a4, long a5, long number);
long serve_policed_call(long a0, long a1, long a2, long a3, long a4, long a5, long number);
#define own_call(...) HOST_CALL_(serve_own_call, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define policed_call(...) HOST_CALL_(serve_policed_call, __VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Serves the call in the thread's saved registers, and leaves the result there. */
void dispatch(struct thread *thread);
