/*
 * Switched sockets in epoll sets.
 *
 * Nobody raises such a socket's endpoint. So each process that harvests a set keeps a host epoll
 * set beside it, in which every socket is edge-triggered for every event, and turns those edges
 * into the set's ready bits. What an item wants, and whether it is level-triggered or one-shot,
 * stays the business of files/epoll.c. The host's set is only a cache, which fork and exec drop.
 *
 * An edge-triggered item can therefore report an edge twice: after fork or exec, or when the socket
 * changes in a way that the item does not ask about.
 *
 * Everything here needs the tables' lock, except the last two.
 */
#pragma once

#include "files/descriptions.h"

/* Whether an item for it needs the host's set. */
bool host_epoll_is_needed_for(const struct description *target);

/* A harvest of up to `limit` events lies between these two. */
void host_epoll_begin_harvest(struct description *set, int limit);
void host_epoll_end_harvest(void);

/* A switched socket's events, from this harvest's look at all of them if that has covered it. */
uint32_t host_epoll_events(const struct description *description);

bool host_epoll_is_open(const struct description *description);
void host_epoll_close(const struct description *set);

/* For a held set. 0 unless the host's set watches all that it should. */
int host_epoll_descriptor(const struct description *set);

void host_epoll_after_fork(void);
