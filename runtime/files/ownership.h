/* The owner and mode of an open file that is not in the tree: a pipe, a socket or a terminal. */
#pragma once

#include "tree/paths.h"

/* Applies a chmod or a chown, if Linux would let the caller. */
long ownership_change(struct identity *owner, uint32_t *mode, const struct change *change);

/* Does so for a pipe or a socket. A standard stream changes only in what the sandbox sees of it. */
long ownership_change_channel(struct description *file, const struct change *change);

/* Puts what has been set into the status of a pipe, a socket or a standard stream. */
void ownership_describe(const struct description *file, struct file_status *status);
