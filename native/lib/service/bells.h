/*
 * Under `mode: switch`, the eventfds that wake guest threads which are waiting for host sockets.
 * Every service may raise an endpoint, so every one has them. They never block.
 */
#pragma once

#include "ipc/pinned_fds.h"

#include <stddef.h>

extern struct bells {
    int fds[BELL_COUNT];
    size_t count; /* all of them, or 0 */
} bells;

/* For the launcher, before it forks. */
void bells_create(void);

/* As keep_only_descriptors, and keeps the bells too. */
void keep_only_bells_and(const int *kept, size_t count);

/* For the workload's process: closes every descriptor after the pinned ones, and gives the bells
 * the numbers that the runtime expects. */
void bells_pass_to_guest(unsigned pinned_count);
