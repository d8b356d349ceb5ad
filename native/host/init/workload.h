/* The step from init to the workload's program. */
#pragma once

#include "lib/service/handover.h"

/*
 * Starts the workload as PID 2, and returns its filter's listener. Until it executes its program it
 * shares the caller's descriptors, so the caller may close some of them, but must open none.
 */
int workload_start(const struct handover *handover);

/* Once it has ended: reports it if that was because its program could not be executed. */
void workload_explain_end(void);
