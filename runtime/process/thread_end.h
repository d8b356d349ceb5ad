/* What Linux does in a program's memory when a thread ends. */
#pragma once

#include "thread.h"

/* Marks the caller's robust mutexes, after which the kernel no longer reads the list. */
void thread_release_robust_list(void);

/* Clears the word of set_tid_address. The program may then free the thread's memory. */
void thread_wake_joiner(const struct thread *thread);
