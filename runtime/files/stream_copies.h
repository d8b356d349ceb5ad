/*
 * A stream that is a pipe or a socket has another side, which sees it close only when no process
 * holds it on the host. So each process holds its host copy just while it has a descriptor for the
 * stream, and the services hold theirs while any process does. See native/fs/streams.h.
 */
#pragma once

#include "tables.h"
#include "thread.h"

/* Brings the host in line with the tables. It makes a request, so it runs as a call ends. */
void stream_copies_settle(void);

static inline void stream_copies_settle_if_owed(const struct thread *thread) {
    if (thread->must_settle_streams) {
        stream_copies_settle();
    }
}

/* Takes on what another process or thread has left unsettled, after a fork, an exec or a death. */
void stream_copies_check(void);

/* For a stream whose last description is going, with the tables' lock held. */
void stream_copies_note_unused(uint32_t stream);

/* For a new process, with the tables' lock held. */
void stream_copies_inherit(struct process_record *child);

/* For the first process and the housekeeper. */
void stream_copies_start(void);

/* Before a host call that moves the bytes of a stream whose description the caller holds. */
static inline void stream_copies_require(uint32_t stream) {
    if (atomic_load(&current_process()->record->streams_maybe_missing) >> stream & 1) {
        stream_copies_settle();
    }
}
