#include "ipc/channel.h"

enum {
    /* Epoll sets nest, and a hostile guest can make them form a cycle. */
    MAX_RAISE_DEPTH = 6,
    MAX_RAISE_STEPS = 4 * MAX_WATCHERS,
};

void channel_reset(uint32_t endpoint, uint32_t generation) {
    *endpoint_at(endpoint) = (struct endpoint){0};
    *endpoint_at(peer_of(endpoint)) = (struct endpoint){0};
    atomic_store(channel_state(endpoint), generation << CHANNEL_GENERATION_SHIFT);
}

void channel_mark(uint32_t endpoint, uint32_t generation, uint32_t bits) {
    uint32_t state = atomic_load(channel_state(endpoint));
    uint32_t expected = generation << CHANNEL_GENERATION_SHIFT;
    /* An honest peer changes only a few bits, so the bound is for a hostile one. */
    for (int attempt = 0; attempt < 1000; attempt++) {
        if ((state ^ expected) >> CHANNEL_GENERATION_SHIFT ||
            atomic_compare_exchange_strong(channel_state(endpoint), &state, state | bits)) {
            return;
        }
    }
}

static struct span ring_span(uint32_t endpoint, uint32_t count, uint32_t size) {
    uint32_t offset = (count - atomic_load(&endpoint_at(endpoint)->origin)) % RING_SIZE;
    uint32_t to_end = RING_SIZE - offset;
    return (struct span){
        .bytes = ring_at(endpoint) + offset,
        .size = size < to_end ? size : to_end,
    };
}

struct span ring_readable(uint32_t endpoint, uint32_t skip) {
    struct endpoint *ring = endpoint_at(endpoint);
    uint32_t consumed = atomic_load(&ring->consumed);
    uint32_t used = atomic_load(&ring->written) - consumed;
    /* Only a forged counter says more, and believing it would have the reader go round for 4 GiB.
     */
    bool has_more = used > skip && used <= RING_SIZE;
    return ring_span(endpoint, consumed + skip, has_more ? used - skip : 0);
}

void ring_consume(uint32_t endpoint, uint32_t size, struct wakeups *wakeups) {
    atomic_fetch_add(&endpoint_at(endpoint)->consumed, size);
    uint32_t wanted = side_bits(peer_of(endpoint), SIDE_WANTS_SPACE);
    if (atomic_load(channel_state(endpoint)) & wanted) {
        atomic_fetch_and(channel_state(endpoint), ~wanted);
        endpoint_raise(peer_of(endpoint), wakeups);
    }
}

struct span ring_writable(uint32_t endpoint, uint32_t capacity, uint32_t pending) {
    struct endpoint *ring = endpoint_at(endpoint);
    uint32_t written = atomic_load(&ring->written);
    uint32_t used = ring_used(endpoint) + pending;
    if (used == 0) {
        /*
         * Starting over keeps small messages on one warm page. The reader is not using the origin,
         * and ring_publish releases it.
         */
        atomic_store_explicit(&ring->origin, written, memory_order_relaxed);
    }
    return ring_span(endpoint, written + pending, capacity > used ? capacity - used : 0);
}

void ring_publish(uint32_t endpoint, uint32_t size, struct wakeups *wakeups) {
    atomic_fetch_add(&endpoint_at(endpoint)->written, size);
    endpoint_raise(endpoint, wakeups);
}

bool ring_copy_in(uint32_t endpoint, uint32_t pending, const void *source, size_t size) {
    const char *bytes = source;
    for (int part = 0; part < 2; part++) {
        struct span space = ring_writable(endpoint, RING_SIZE, pending);
        size_t step = size < space.size ? size : space.size;
        memcpy(space.bytes, bytes, step);
        pending += (uint32_t)step;
        bytes += step;
        size -= step;
    }
    return size == 0;
}

bool ring_copy_out(uint32_t endpoint, uint32_t skip, void *target, size_t size) {
    char *bytes = target;
    for (int part = 0; part < 2; part++) {
        struct span data = ring_readable(endpoint, skip);
        size_t step = size < data.size ? size : data.size;
        memcpy(bytes, data.bytes, step);
        skip += (uint32_t)step;
        bytes += step;
        size -= step;
    }
    return size == 0;
}

void channel_want_space(uint32_t writer) {
    atomic_fetch_or(channel_state(writer), side_bits(writer, SIDE_WANTS_SPACE));
}

struct raising {
    struct wakeups *wakeups;
    int steps_left;
};

static void raise_nested(struct raising *raising, uint32_t endpoint, int depth);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_RAISE_DEPTH
static void tell_epoll(struct raising *raising, uint32_t watcher, uint32_t endpoint, int depth) {
    struct watcher *epoll = &shared->watchers[watcher % MAX_WATCHERS];
    uint32_t own_endpoint = atomic_load(&epoll->endpoint);
    raising->steps_left--;
    if (own_endpoint) {
        bitset_add(&epoll->ready, endpoint);
        raise_nested(raising, own_endpoint, depth + 1);
    }
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_RAISE_DEPTH
static void raise_nested(struct raising *raising, uint32_t endpoint, int depth) {
    struct endpoint *raised = endpoint_at(endpoint);
    for (int i = 0; i < WAIT_BUCKETS / 64; i++) {
        if (atomic_load(&raised->sleepers[i])) {
            raising->wakeups->buckets[i] |= atomic_exchange(&raised->sleepers[i], 0);
        }
    }
    for (int i = 0; i < INLINE_WATCHERS && depth < MAX_RAISE_DEPTH && raising->steps_left > 0;
         i++) {
        uint32_t watcher = atomic_load(&raised->watchers[i]);
        if (watcher == WATCHER_NET) {
            bitset_add(&shared->watchers[WATCHER_NET].ready, endpoint);
            raising->wakeups->net = true;
        } else if (watcher == WATCHER_ALL) {
            uint32_t extent = atomic_load(&shared->watcher_extent);
            for (watcher = FIRST_EPOLL_WATCHER;
                 watcher < extent && watcher < MAX_WATCHERS && raising->steps_left > 0; watcher++) {
                tell_epoll(raising, watcher, endpoint, depth);
            }
        } else if (watcher != WATCHER_NONE) {
            tell_epoll(raising, watcher, endpoint, depth);
        }
    }
}

void endpoint_raise(uint32_t endpoint, struct wakeups *wakeups) {
    struct raising raising = {.wakeups = wakeups, .steps_left = MAX_RAISE_STEPS};
    raise_nested(&raising, endpoint, 0);
}

static void wake_bucket(uint32_t index) {
    struct wait_bucket *bucket = &shared->buckets[index];
    if (atomic_fetch_add(&bucket->word, 2) & 1) {
        /* Clearing the bit changes the word, so a thread that set it just now will not sleep. */
        atomic_fetch_and(&bucket->word, ~1U);
        ipc_wake_futex(&bucket->word);
    }
    if (atomic_load(&bucket->host_sleepers)) {
        ipc_ring_bell(index % BELL_COUNT);
    }
}

void wakeups_deliver(struct wakeups *wakeups) {
    for (int i = 0; i < WAIT_BUCKETS / 64; i++) {
        for (uint64_t owed = wakeups->buckets[i]; owed; owed &= owed - 1) {
            wake_bucket((uint32_t)(i * 64 + __builtin_ctzll(owed)));
        }
        wakeups->buckets[i] = 0;
    }
    if (wakeups->net && atomic_load(&shared->net.sleeping) &&
        atomic_exchange(&shared->net.sleeping, 0)) {
        ipc_wake_net();
    }
    wakeups->net = false;
}

void endpoint_raise_now(uint32_t endpoint) {
    struct wakeups wakeups = {0};
    endpoint_raise(endpoint, &wakeups);
    wakeups_deliver(&wakeups);
}
