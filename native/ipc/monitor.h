/*
 * What the runtime and the monitor of `engine: kvm` agree on.
 *
 * The runtime makes a host call with `out` to MONITOR_PORT, with its registers as for `syscall`.
 * A `syscall` of the program's continues at the start of the range that the runtime gave to
 * PR_SET_SYSCALL_USER_DISPATCH. One in the runtime or the vDSO raises SIGSYS, as on the host.
 */
#pragma once

#define MONITOR_PORT 0x10

/* The monitor's own memory is above this, and /proc does not show it. */
#define GUEST_END 0x680000000000ULL

/* Two host calls that Linux does not have, which the runtime makes only under a debugger. */

/* (auxiliary vector, path, whether it is the sandbox's first): the program is about to start. */
#define MONITOR_PROGRAM_LOADED 19540

/*
 * (struct registers, whether to set GS, its base): returns to the program, or gives 0 in a process
 * that is not debugged.
 */
#define MONITOR_RETURN_TO_PROGRAM 19541
