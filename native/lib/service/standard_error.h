/*
 * Standard error has two writers: the workload, and LiteShield with its messages. Only the launcher
 * prints those. The other trusted processes send it theirs, and keep no copy of the stream.
 *
 * If the stream is a pipe, its reader must get end of file once the workload has closed it. So the
 * launcher writes through an open file description of its own, and core watches for the caller's
 * description, which is the workload's, to disappear. While anybody outside still holds that one,
 * the reader is not waiting for LiteShield, and messages go on as before.
 *
 * Many programs close standard error just before they exit, and LiteShield's last lines follow
 * their end. The launcher therefore lets go only if the sandbox outlives the closing for a moment.
 */
#pragma once

#include <stdint.h>

/* ---- In the launcher ---- */

/* Before it forks, and before it changes its user. Returns its own description, or -1. */
int standard_error_prepare(void);
/* After it has forked. Returns a further descriptor that it has to keep, or -1. */
int standard_error_take_own(void);
/* Later messages go to the launcher's controlling terminal, if it has one. */
void standard_error_release(void);
/* How many messages have come since. */
uint64_t standard_error_late_messages(void);

/* ---- In its descendants ---- */

/* For a process that passes no stream on to the workload. */
void standard_error_leave(void);

/* ---- In core ---- */

/* For set-up, while descriptor 2 is the caller's. Adds the descriptors that core has to keep. */
int *standard_error_prepare_watch(int launchers_description, int *list);
/* From the moment at which the workload may have closed the stream. */
void standard_error_start_watch(void);
/* Returns the milliseconds until it must run again, or -1. */
int standard_error_watch(void);
