/* The step from core to the workload's program. */
#pragma once

#include "launcher/launcher.h"

/*
 * Starts the workload as PID 2, and returns its filter's listener. Until it executes its program it
 * shares the caller's descriptors, so the caller may close some of them, but must open none.
 */
int host_workload_start(const struct sandbox *sandbox);

/* Once it has ended: reports it if that was because its program could not be executed. */
void host_workload_explain_end(void);
