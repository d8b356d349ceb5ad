/*
 * The kernel keeps the names of threads, and the guest can set only the caller's own there. A name
 * for another thread waits in shared memory, where fs finds it for /proc, until that thread next
 * has a use for its name.
 */
#pragma once

#include <stdint.h>

/* A name that is too long is cut. The thread must be of the caller's process. */
long thread_name_give(int tid, const char *name);

/* Makes a waiting name the caller's own. */
void thread_name_settle(void);

/* Drops the name that waits for the thread in this slot, if any. */
void thread_name_forget(uint32_t slot);
