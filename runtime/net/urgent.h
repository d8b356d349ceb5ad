/*
 * TCP's urgent data, between sockets of the sandbox. The urgent byte stays in the receiver's ring,
 * and a mark in its end says where. Reads stop at the mark, and then skip the byte unless the
 * socket has SO_OOBINLINE. The sender sets the mark before it publishes the byte, so a reader that
 * counts the bytes first and then looks at the mark never overruns it.
 */
#pragma once

#include "files/transfer.h"

/* With the receiver's write lock: the last of `pending` unpublished bytes is urgent. */
void urgent_mark(uint32_t receiver, uint32_t pending);

/* Before a send: an earlier urgent byte that the reader has reached gives way to the new one. */
void urgent_supersede(uint32_t receiver);

/* After it: sends SIGURG to the socket's owner. */
void urgent_announce(uint32_t receiver);

/* How many bytes lie before the mark, or RING_SIZE if there is none. */
uint32_t urgent_distance(uint32_t endpoint);

bool urgent_is_at_mark(uint32_t endpoint);

/* An ordinary read that starts at the mark. Returns the count, which may be 0, or -EFAULT. */
long urgent_read_on(uint32_t endpoint, struct transfer *transfer);

/* A read with MSG_OOB, which never waits. */
long urgent_receive(uint32_t endpoint, struct transfer *transfer);

/* POLLIN and POLLPRI, as far as the ring's contents decide them. */
uint32_t urgent_poll(uint32_t endpoint);

/* What FIONREAD counts. */
uint32_t urgent_count_ordinary(uint32_t endpoint);
