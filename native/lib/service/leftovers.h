/*
 * The processes that are left when the command ends. Core gives them a moment, because many are
 * about to end: they have just been signalled, or their input has ended with the command. It kills
 * and counts the rest, and the launcher says so.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Takes the command's wait status, and starts that moment. */
void leftovers_note_command_end(int status);
bool leftovers_command_has_ended(void);
int leftovers_command_status(void);

/* What remains of the moment, or -1 while the command runs. */
int leftovers_millis_to_wait(void);

/* Kills and collects every other process of the PID namespace. `own_helper` is not counted. */
void leftovers_kill(pid_t own_helper);
