/*
 * A process that stopped while it held a shared lock would freeze the others, perhaps including the
 * one that is to continue it. So whoever sends a stop signal first waits until the target holds
 * none, and a target that then wants one stops before it takes it.
 */
#pragma once

#include <stdbool.h>

/* kill or tgkill, for any signal. `pid` is as for kill; `tid` is 0 for a whole process. */
long send_signal(int pid, int tid, int number);

/* For a thread that has just taken its first shared lock: whether it has to give it back. */
bool stop_may_be_coming(void);

/* Returns once the stop has happened and been undone, or has turned out not to come. */
void stop_wait_until_over(void);
