/*
 * Landlock, the second wall around the workload's files. It holds where mounts do not: for files
 * that are reached through an inherited descriptor, and for the host's FIFOs and Unix sockets.
 */
#pragma once

/* Confines the calling process, whose root is the finished tree. */
void landlock_confine(void);

/* In the launcher, before it forgets its environment. Fails the sandbox if Landlock is missing. */
void landlock_prepare(void);
