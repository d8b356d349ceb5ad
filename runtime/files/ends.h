/* The guest's ends of channels: their lifetime, and moving bytes through their rings. */
#pragma once

#include "files/transfer.h"

enum {
    DEFAULT_PIPE_CAPACITY = 65536
};

/* The streams have those before it. */
static inline uint32_t first_free_endpoint(void) {
    return FIRST_FREE_ENDPOINT + 2 * shared->boot.passed_count;
}

/* The next four need the tables' lock. */

/* Returns the even endpoint of a fresh channel, in use, or 0. */
uint32_t end_allocate(uint32_t capacity);

/* Puts an endpoint of a channel into use: the odd one, or one that net has offered. */
void end_adopt(uint32_t endpoint, uint32_t generation, uint32_t capacity);

/* A held description of the endpoint. If there can be none, the end is closed and this is NULL. */
struct description *end_describe(uint32_t endpoint, enum description_kind kind, uint32_t flags);

/* Closes the end if no description names it and no listener has it queued. */
void end_close_if_unused(uint32_t endpoint);

/* The channel's state, and whether this side or the other has any of these SIDE_ bits. */
static inline uint32_t end_state(uint32_t endpoint) {
    return atomic_load(channel_state(endpoint));
}

static inline bool own_side_has(uint32_t state, uint32_t endpoint, uint32_t bits) {
    return state & side_bits(endpoint, bits);
}

static inline bool other_side_has(uint32_t state, uint32_t endpoint, uint32_t bits) {
    return state & side_bits(peer_of(endpoint), bits);
}

/* Adds state bits, and raises both endpoints. */
void end_mark(uint32_t endpoint, uint32_t bits);

/*
 * These copy between a transfer and a ring, after `skip` unread or `pending` unpublished bytes, and
 * commit nothing. They return the count, or -EFAULT if they have copied nothing.
 */
long ring_drain(uint32_t endpoint, uint32_t skip, uint32_t limit, struct transfer *transfer);
long ring_fill(uint32_t endpoint, uint32_t capacity, uint32_t pending, struct transfer *transfer);

/* Whether a call with these MSG_ flags blocks. */
bool may_wait(const struct description *description, int flags);

/* Makes the attempt, and while it gives -EAGAIN repeats it at each raise, if the call may wait. */
long attempt_or_wait(const struct description *description, int flags, int64_t timeout,
                     long (*attempt)(void *), void *context);

/* The same for a transfer. Returns what the call does. */
long end_run(const struct description *description, const struct transfer *transfer,
             int64_t timeout, long (*attempt)(void *), void *context);

/* Takes what has arrived. Returns the count, which may be 0, or -EFAULT. */
long end_receive(uint32_t endpoint, struct transfer *transfer);

/* Sends what fits, or nothing unless `at_least` fits. Returns the count or -EFAULT. */
long end_send(uint32_t endpoint, struct transfer *transfer, uint32_t capacity, size_t at_least);

/* Whether `size` more bytes fit. If not, the endpoint is raised when the reader makes room. */
bool end_has_space(uint32_t endpoint, uint32_t capacity, size_t size);

/* Sends SIGPIPE unless the transfer says not to, and returns -EPIPE. */
long end_broken(const struct transfer *transfer);
