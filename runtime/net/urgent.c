#include "net/urgent.h"

#include "net/sockets.h"
#include "signals/descriptor.h"

#include <poll.h>
#include <signal.h>

/* A mark is one word: these bits, above the ring's count at the urgent byte. */
static const uint64_t is_set = 1ULL << 32;
static const uint64_t is_taken = 1ULL << 33;

static _Atomic uint64_t *mark_of(uint32_t endpoint) {
    return &end_at(endpoint)->urgent_mark;
}

static uint32_t distance_to(uint32_t endpoint, uint64_t mark) {
    return mark ? (uint32_t)mark - atomic_load(&endpoint_at(endpoint)->consumed) : RING_SIZE;
}

/* Whether the byte has been published, and is next to be read. */
static bool has_reached(uint32_t endpoint, uint64_t mark) {
    return distance_to(endpoint, mark) == 0 && ring_used(endpoint) > 0;
}

static bool is_inline(uint32_t endpoint) {
    return socket_option(socket_at(endpoint), SOL_SOCKET, SO_OOBINLINE);
}

void urgent_mark(uint32_t receiver, uint32_t pending) {
    uint32_t position = atomic_load(&endpoint_at(receiver)->written) + pending - 1;
    atomic_store(mark_of(receiver), is_set | position);
}

uint32_t urgent_distance(uint32_t endpoint) {
    return distance_to(endpoint, atomic_load(mark_of(endpoint)));
}

bool urgent_is_at_mark(uint32_t endpoint) {
    return has_reached(endpoint, atomic_load(mark_of(endpoint)));
}

/* With the read lock. Consumes bytes from the mark on, and removes the mark unless it has moved. */
static void pass(uint32_t endpoint, uint64_t mark, uint32_t size, struct wakeups *wakeups) {
    atomic_compare_exchange_strong(mark_of(endpoint), &mark, 0);
    ring_consume(endpoint, size, wakeups);
}

void urgent_supersede(uint32_t receiver) {
    struct wakeups wakeups = {0};
    lock_acquire(&end_at(receiver)->read_lock);
    uint64_t mark = atomic_load(mark_of(receiver));
    if (has_reached(receiver, mark) && !is_inline(receiver)) {
        pass(receiver, mark, 1, &wakeups);
    }
    lock_release(&end_at(receiver)->read_lock);
    wakeups_deliver(&wakeups);
}

void urgent_announce(uint32_t receiver) {
    int owner = 0;
    tables_lock();
    for (uint32_t index = 1; index < tables()->description_pool.extent; index++) {
        const struct description *description = description_at(index);
        if (description->kind == KIND_SOCKET && description->endpoint == receiver) {
            owner = description->owner;
        }
    }
    tables_unlock();
    if (owner) {
        host(SYS_kill, owner, SIGURG);
        signal_descriptors_raise();
    }
}

static long drain_from_mark(uint32_t endpoint, struct transfer *transfer, struct wakeups *wakeups) {
    uint32_t arrived = ring_used(endpoint);
    uint64_t mark = atomic_load(mark_of(endpoint));
    if (arrived == 0 || distance_to(endpoint, mark) != 0) {
        return 0;
    }
    uint32_t skip = is_inline(endpoint) ? 0 : 1;
    long taken = ring_drain(endpoint, skip, arrived - skip, transfer);
    if (taken >= 0 && !(transfer->flags & MSG_PEEK)) {
        pass(endpoint, mark, skip + (uint32_t)taken, wakeups);
    }
    return taken;
}

long urgent_read_on(uint32_t endpoint, struct transfer *transfer) {
    struct wakeups wakeups = {0};
    if (!transfer->has_read_lock) {
        lock_acquire(&end_at(endpoint)->read_lock);
    }
    long taken = drain_from_mark(endpoint, transfer, &wakeups);
    if (!transfer->has_read_lock) {
        lock_release(&end_at(endpoint)->read_lock);
    }
    wakeups_deliver(&wakeups);
    return taken;
}

static long take_byte(uint32_t endpoint, struct transfer *transfer) {
    uint64_t mark = atomic_load(mark_of(endpoint));
    if (!mark || mark & is_taken || is_inline(endpoint)) {
        return -EINVAL;
    }
    if (distance_to(endpoint, mark) >= ring_used(endpoint)) {
        return -EAGAIN;
    }
    long taken = ring_drain(endpoint, distance_to(endpoint, mark), 1, transfer);
    if (!(transfer->flags & MSG_PEEK)) {
        atomic_compare_exchange_strong(mark_of(endpoint), &mark, mark | is_taken);
    }
    if (transfer->envelope) {
        transfer->envelope->result_flags |= taken == 0 ? MSG_OOB | MSG_TRUNC : MSG_OOB;
    }
    return taken;
}

long urgent_receive(uint32_t endpoint, struct transfer *transfer) {
    lock_acquire(&end_at(endpoint)->read_lock);
    long result = take_byte(endpoint, transfer);
    lock_release(&end_at(endpoint)->read_lock);
    return result;
}

uint32_t urgent_poll(uint32_t endpoint) {
    uint32_t arrived = ring_used(endpoint);
    uint64_t mark = atomic_load(mark_of(endpoint));
    uint32_t distance = distance_to(endpoint, mark);
    uint32_t skipped = distance == 0 && !is_inline(endpoint) ? 1 : 0;
    return (arrived > skipped ? POLLIN : 0) |
           (distance < arrived && !(mark & is_taken) ? POLLPRI : 0);
}

uint32_t urgent_count_ordinary(uint32_t endpoint) {
    uint32_t arrived = ring_used(endpoint);
    uint32_t distance = urgent_distance(endpoint);
    return distance < arrived && !is_inline(endpoint) ? distance : arrived;
}
