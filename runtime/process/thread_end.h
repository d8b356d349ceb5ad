/* What Linux does in a program's memory when a thread ends. */
#pragma once

#include "thread.h"

/* Blocks signals. Gives -ERESTARTNOINTR, and changes nothing, if one has to be delivered first. */
long thread_begin_end(void);

/* Has the caller's robust mutexes released and its joiner woken. Only `exit` may follow. */
void thread_complete_end(void);

/* Clears the word of set_tid_address. The program may then free the thread's memory. */
void thread_wake_joiner(const struct thread *thread);
