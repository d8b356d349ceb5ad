/* The service's threads. */
#pragma once

#include "fs/backend.h"

/* For set-up: the filter allows none of the calls that start a thread. */
void threads_start(void (*function)(void));
void workers_start(void);

/* Runs the job on a worker, with copies of the call and the handle, and replies from there. */
long workers_run(struct call *call, const struct handle *handle,
                 long (*job)(struct call *call, struct handle *handle));
