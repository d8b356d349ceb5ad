/*
 * Landlock, the second wall around the workload's files. It holds where mounts do not: for files
 * that are reached through an inherited descriptor, and for the host's FIFOs and Unix sockets.
 */
#pragma once

/* Confines the calling process, whose root is the finished tree. */
void landlock_confine(void);

/* It comes first, and fails the sandbox if Landlock is missing or too old for the plan. */
void landlock_prepare(void);
