/*
 * Which requests run side by side.
 *
 * A request's turn lasts from its admission to its reply. It holds the lock of threads.h, except
 * while it waits for a file: in a host call of host.c, for the disk under a volume, or for a
 * plugin. So any call to a backend may let other requests run. Across such a call a request may
 * rely on its own stack, on the handles that it has found (see handles.h), and on the mount tree
 * and the plan, which change only while no request has a turn. Other tables must be read afresh.
 *
 * A slow mount must not use up the threads. When too many wait for it, further requests for that
 * mount go to a queue, and the threads that come back from it take them from there.
 *
 * Some waits keep the lock, and so hold up all of fs: a record lock, adding an inotify watch, and
 * closing a file that is not remote. A live update waits for every turn to end, and is refused
 * after 10 s.
 *
 * Everything here needs the lock.
 */
#pragma once

#include "fs/backend.h"

#include <pthread.h>

struct turn {
    struct call call;
    uint64_t ring;         /* the notification to answer, if the call has a doorbell */
    uint64_t handle_clock; /* when it came: see handles.h */
};

/* Returns false if it has been queued. */
bool turns_begin(struct turn *turn);

/* Begins a queued one, if any can run now. */
bool turns_resume(struct turn *turn);
void turns_end(void);

/* Whether turns_resume or turns_close_lingering would find something to do. */
bool turns_have_backlog(void);

/* Closes a file that is slow to close and that no request has asked about since. */
bool turns_close_lingering(void);

/* Set-up counts as a turn, which this ends. */
void turns_open(void);

/* Holds new requests back and waits for the others. Returns false if one of them does not end. */
bool turns_pause(void);
void turns_continue(void);

/* Gives the lock up for the rest of the block, unless the mount is NULL. */
#define WAIT_FOR(which)                                                                            \
    __attribute__((cleanup(turns_stop_waiting), unused)) const struct mount *const awaited =       \
        turns_start_waiting(which)

const struct mount *turns_start_waiting(const struct mount *mount);
void turns_stop_waiting(const struct mount *const *mount);

/* Waits on behalf of the mount, for a condition that other threads change under the lock. */
void turns_await(const struct mount *mount, pthread_cond_t *condition);
