/*
 * Waiting for host sockets and for endpoints at once.
 *
 * Such a thread sleeps in ppoll and not on its bucket, so whoever wakes the bucket also writes the
 * bucket's bell: an eventfd that every process has. Threads share bells and nobody reads them. Each
 * thread hears its bell through an epoll set of its own, in which every write is an edge.
 *
 * A wait goes: host_wait_begin, name sockets and sets, host_wait_sleep, name the sockets again in
 * the same order to learn how they are. Endpoints are named as in wait.h.
 */
#pragma once

#include "files/descriptions.h"
#include "wait.h"

#include <poll.h>

enum {
    HOST_EVENTS = POLLIN | POLLOUT | POLLRDHUP
};

/* Returns 0 if an entry is ready, -ETIMEDOUT, -EINTR if a signal waits, or another error. */
long host_poll(struct pollfd *entries, uint32_t count, int64_t deadline);
long host_poll_now(struct pollfd *entries, uint32_t count);

void host_wait_begin(void);

/* For a switched socket. Returns 0 before the sleep, and its events after. */
uint32_t host_wait_socket(const struct description *description, uint32_t wanted);

/* For an epoll set that has just been looked at. */
void host_wait_set(const struct description *set);

bool host_wait_is_needed(void);

/* As wait_sleep. With a deadline of 0 it only looks. */
long host_wait_sleep(struct wait wait, int64_t deadline);

/* For a thread that may have died in its sleep. */
void host_wait_forget_sleeper(uint32_t slot);

/* The child must not take the parent's edges. */
void host_wait_after_fork(void);
