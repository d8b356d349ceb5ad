/*
 * Keeps other sandboxes from the PID files that this one has written. For any place but a PID file
 * on a writable host mount, each function only looks at the name.
 */
#pragma once

#include "fs/backend.h"

/* For set-up, while the host's /proc is still in reach. */
void pid_files_prepare(void);

bool is_pid_file(const struct place *place);

/* Before a file is written, removed or replaced. Denies that if it is live in another sandbox. */
int pid_files_check(const struct place *place, int open_flags);

/* After a file was created or opened for writing. Denies that if another sandbox was as quick. */
int pid_files_claim(const struct place *place, int open_flags);

/* After a removal and after a rename. Each place still has the status from before it. */
void pid_files_release(const struct place *place);
void pid_files_note_rename(const struct place *from, const struct place *to);

/* The PID in a file that was just opened, if the file is live in another sandbox. Otherwise 0. */
int32_t pid_files_read_foreign(const struct place *place, struct handle *handle);
