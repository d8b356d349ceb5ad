/*
 * A monitoring tool's probes on a file of the host also fire in the guest. Since Linux 6.11 some
 * enter the kernel by a syscall, from a trampoline that the kernel has mapped. That call works only
 * at its own address, and only the kernel knows where it returns to. So the thread repeats it in
 * place, as a single step with dispatch off and every other signal blocked.
 */
#pragma once

#include "thread.h"

/* For a trapped call. False unless it is a trampoline's. */
bool uprobe_start_step(struct thread *thread, struct signal_context *context);

/* For SIGTRAP. False unless the step has raised it. */
bool uprobe_end_step(struct thread *thread, const siginfo_t *info, struct signal_context *context);
