/*
 * How each thread is scheduled. Every change goes through the runtime, which keeps a copy, so
 * asking costs no host call.
 */
#pragma once

#include "tables.h"

/* Fills in a new thread's from the caller's, or for the first thread from the launcher's. */
void scheduling_inherit(struct scheduling *child);
void scheduling_after_fork(struct scheduling *child);
