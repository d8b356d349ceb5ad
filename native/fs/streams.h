/*
 * The standard streams, as far as fs has to do with them.
 *
 * A guest process reads and writes them itself, as host descriptors 0 to 2. A pipe or a socket has
 * another side, which must see the workload's last descriptor close. So a process that has no
 * descriptor for such a stream has fs put a placeholder at that number, and has the stream put back
 * if it gets one again. Fs and core close their own copies once no process has any.
 *
 * Opening a stream that is a regular file gives a handle with an offset and flags of its own.
 */
#pragma once

#include "fs/backend.h"

/* For set-up. */
void streams_prepare(void);

/* Puts in place what the request has asked for, while its caller waits in the doorbell. */
void streams_place(const struct call *call, int listener, uint64_t notification);

/* Takes a bit for each stream. */
void streams_close(uint32_t closed);
