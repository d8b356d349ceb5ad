/* What ends with the sandbox although the workload may have wanted it: writes and processes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Remembers the plan, since a live update may number the mounts anew. */
void losses_prepare(void);

/* Takes an index into that plan's mounts. */
void losses_note_discarded(int32_t mount);

/* Prints a line for each kind. If the sandbox `was_stopped`, its processes were meant to end. */
void losses_announce(bool was_stopped);

/* Writes the members of the report that list them, each after a comma. */
bool losses_write(int fd);
