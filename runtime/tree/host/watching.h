/* The guest's half of native/fs/freshness.h. */
#pragma once

#include "tables.h"

static inline bool watching_is_on(void) {
    return atomic_load(&tables()->names.watching) == WATCHING_ON;
}

/* Counts a request that a ticket would have saved. Enough of them make fs start to watch. */
void watching_note_repeat(void);

/* The process's descriptor of the queue of events, fetched if need be, or 0. */
int watching_queue_descriptor(void);

/* Returns once the shared versions tell of every change that was made before the call. */
void watching_catch_up(bool may_poll);

/* As the workload ends. */
void watching_stop(void);

static inline bool ticket_holds(struct ticket ticket) {
    return ticket.slot &&
           atomic_load(&shared->tree.versions[ticket.slot % NAME_VERSION_COUNT]) == ticket.version;
}
