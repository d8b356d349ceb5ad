/*
 * Channels: pairs of endpoints, each with a ring of bytes that the other one writes. Pipes and
 * sockets are channels. Anything else that can be waited for uses an endpoint without its ring.
 *
 * A ring has one writer and one reader at a time and needs no lock; the runtime makes its threads
 * take turns. Each step commits with one store, so a process may die anywhere.
 *
 * Waiting has no lists. A thread marks its bucket in the endpoint, looks again, and sleeps on the
 * bucket. An epoll set names itself in the endpoint. Whoever changes a channel raises the endpoint
 * afterwards. Both sides use sequentially consistent atomics, so one always sees the other.
 *
 * These functions stay in bounds and end in bounded time whatever the memory holds.
 */
#pragma once

#include "ipc/areas.h"

#include <stddef.h>

/* A channel's state: four bits for each side, some for both, and a generation above them. */
enum {
    SIDE_SHUT_WRITE = 1,
    SIDE_SHUT_READ = 2,
    SIDE_CLOSED = 4,
    SIDE_WANTS_SPACE = 8,
    CHANNEL_RESET = 1 << 8,
    CHANNEL_BROKEN = 1 << 9, /* data was sent after the peer had closed in good order */
    /* The guest has given the odd endpoint to net, which then has it until it says so. */
    CHANNEL_DIALLED = 1 << 10,
    CHANNEL_ESTABLISHED = 1 << 11,
    CHANNEL_RELEASED = 1 << 12,
    CHANNEL_SWITCHED = 1 << 13,        /* The guest uses net's own socket in place of the rings. */
    CHANNEL_WANTS_EDGES = 1 << 14,     /* Net is to raise the endpoint all the same. */
    CHANNEL_ABORTS_ON_CLOSE = 1 << 15, /* The guest's socket has SO_LINGER with no time. */
    CHANNEL_GENERATION_SHIFT = 16,
};

struct span {
    char *bytes;
    size_t size;
};

/* Wake-ups that are owed. Collecting them lets a batch of changes cost one host call. */
struct wakeups {
    uint64_t buckets[WAIT_BUCKETS / 64];
    bool net;
};

static inline struct endpoint *endpoint_at(uint32_t endpoint) {
    return &shared->endpoints[endpoint % MAX_ENDPOINTS];
}

static inline uint32_t peer_of(uint32_t endpoint) {
    return endpoint ^ 1;
}

static inline _Atomic uint32_t *channel_state(uint32_t endpoint) {
    return &endpoint_at(endpoint & ~1U)->state;
}

/* Moves SIDE_ bits to where this endpoint's are kept. */
static inline uint32_t side_bits(uint32_t endpoint, uint32_t bits) {
    return bits << (endpoint & 1) * 4;
}

static inline bool is_with_net(uint32_t state) {
    return (state & (CHANNEL_DIALLED | CHANNEL_RELEASED)) == CHANNEL_DIALLED;
}

static inline uint32_t ring_used(uint32_t endpoint) {
    struct endpoint *ring = endpoint_at(endpoint);
    uint32_t consumed = atomic_load(&ring->consumed);
    uint32_t used = atomic_load(&ring->written) - consumed;
    return used < RING_SIZE ? used : RING_SIZE;
}

/* Empties both rings and forgets all sleepers and watchers. The caller owns the channel. */
void channel_reset(uint32_t endpoint, uint32_t generation);

/* Adds state bits, unless the channel has been given to a later generation. */
void channel_mark(uint32_t endpoint, uint32_t generation, uint32_t bits);

/* The next unbroken run of unread bytes, after the first `skip`. */
struct span ring_readable(uint32_t endpoint, uint32_t skip);
void ring_consume(uint32_t endpoint, uint32_t size, struct wakeups *wakeups);

/*
 * The next unbroken run of free bytes, after `pending` that are filled in and not yet published,
 * in a ring that may hold `capacity`.
 */
struct span ring_writable(uint32_t endpoint, uint32_t capacity, uint32_t pending);
void ring_publish(uint32_t endpoint, uint32_t size, struct wakeups *wakeups);

/* These commit nothing, and return whether the ring had room for, or held, all of it. */
bool ring_copy_in(uint32_t endpoint, uint32_t pending, const void *source, size_t size);
bool ring_copy_out(uint32_t endpoint, uint32_t skip, void *target, size_t size);

/* Asks the reader to raise this writer when it next makes room. Look at the ring again after. */
void channel_want_space(uint32_t writer);

void endpoint_raise(uint32_t endpoint, struct wakeups *wakeups);
void wakeups_deliver(struct wakeups *wakeups);
void endpoint_raise_now(uint32_t endpoint);
