/*
 * A PID namespace ends with its init. Without one, the outer init and core see to that themselves.
 * Both have called landlock_enclose_descendants, and no other process may use these.
 */
#pragma once

/* Kills and collects every descendant, unless a namespace will. It is safe in a signal handler. */
void descendants_kill(void);

/* Makes `fail` do that too. It comes after the process's last fork. */
void descendants_kill_on_failure(void);
