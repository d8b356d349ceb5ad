#include "files/ends.h"

#include "files/spinning.h"
#include "net/rights.h"
#include "net/sockets.h"
#include "net/urgent.h"
#include "process/credentials.h"
#include "process/timers.h"
#include "signals/signals.h"
#include "text.h"
#include "wait.h"

#include <sys/socket.h>

enum {
    PIECE_SIZE =
        32 * 1024 /* of a write to a pipe, so that a reader can start while the writer goes on */
};

void end_adopt(uint32_t endpoint, uint32_t generation, uint32_t capacity) {
    struct end *end = end_at(endpoint);
    if (end->is_socket) {
        memset(socket_at(endpoint), 0, sizeof(struct socket)); /* Only a socket's is ever set. */
    }
    memset(end, 0, sizeof *end);
    end->generation = generation;
    end->capacity = capacity;
    if (endpoint >= FIRST_NET_ENDPOINT + tables()->net_endpoint_extent) {
        tables()->net_endpoint_extent = endpoint + 1 - FIRST_NET_ENDPOINT;
    }
    atomic_signal_fence(memory_order_seq_cst); /* The commit comes last. */
    end->in_use = true;
}

/* Net may still be delivering what was written to a socket that has been closed. */
static bool is_reusable(uint32_t channel) {
    return !is_with_net(end_state(2 * channel));
}

uint32_t end_allocate(uint32_t capacity) {
    uint32_t endpoint = 2 * pool_take_if(&tables()->channel_pool, first_free_endpoint() / 2,
                                         rings_for_each_side() / 2, is_reusable);
    if (endpoint) {
        uint32_t generation = end_at(endpoint)->generation + 1;
        channel_reset(endpoint, generation);
        end_adopt(endpoint, generation, capacity);
    }
    return endpoint;
}

static void give_to_caller(struct end *end) {
    if (!end->ownership.has_owner) {
        const struct credentials *own = current_credentials();
        end->ownership.owner = (struct identity){own->user.file, own->group.file};
        end->ownership.has_owner = true;
    }
}

struct description *end_describe(uint32_t endpoint, enum description_kind kind, uint32_t flags) {
    struct description *description = endpoint ? description_create(kind, flags) : NULL;
    if (description) {
        description->endpoint = endpoint;
        end_at(endpoint)->descriptions++;
        give_to_caller(end_at(endpoint));
    } else {
        end_close_if_unused(endpoint);
    }
    return description;
}

// NOLINTNEXTLINE(misc-no-recursion): a listener closes its queue, whose sockets have none
void end_close_if_unused(uint32_t endpoint) {
    struct end *end = end_at(endpoint);
    if (!end->in_use || end->descriptions > 0 ||
        (end->is_socket && socket_at(endpoint)->queued_on)) {
        return;
    }
    uint32_t bits = side_bits(endpoint, SIDE_CLOSED | SIDE_SHUT_WRITE);
    if (end->is_socket) {
        bits |= socket_closing(endpoint);
        rights_drop_all(endpoint);
    }
    if (end->timer) {
        struct timer *timer = &tables()->timers[end->timer];
        end->timer = 0;
        timer_free(timer);
    }
    channel_mark(endpoint, end->generation, bits);
    endpoint_raise(peer_of(endpoint), &current_thread()->wakeups);
    end->in_use = false;
    if (endpoint < FIRST_NET_ENDPOINT && !end_at(peer_of(endpoint))->in_use) {
        pool_return(&tables()->channel_pool, endpoint / 2);
    }
}

void end_mark(uint32_t endpoint, uint32_t bits) {
    struct wakeups wakeups = {0};
    channel_mark(endpoint, end_at(endpoint)->generation, bits);
    endpoint_raise(endpoint, &wakeups);
    endpoint_raise(peer_of(endpoint), &wakeups);
    wakeups_deliver(&wakeups);
}

long ring_drain(uint32_t endpoint, uint32_t skip, uint32_t limit, struct transfer *transfer) {
    uint32_t taken = 0;
    for (int part = 0; part < 2 && transfer->left > 0 && taken < limit; part++) {
        struct span data = ring_readable(endpoint, skip + taken);
        size_t size = smaller(smaller(data.size, limit - taken), transfer->left);
        if (transfer->discards) {
            transfer_advance(transfer, size);
        } else if (transfer_store(transfer, data.bytes, size) < 0) {
            return taken ? (long)taken : -EFAULT;
        }
        taken += (uint32_t)size;
    }
    return taken;
}

long ring_fill(uint32_t endpoint, uint32_t capacity, uint32_t pending, struct transfer *transfer) {
    uint32_t filled = 0;
    for (int part = 0; part < 2 && transfer->left > 0; part++) {
        struct span space = ring_writable(endpoint, capacity, pending + filled);
        size_t size = smaller(space.size, transfer->left);
        if (transfer_load(transfer, space.bytes, size) < 0) {
            return filled ? (long)filled : -EFAULT;
        }
        filled += (uint32_t)size;
    }
    return filled;
}

bool may_wait(const struct description *description, int flags) {
    return !is_nonblocking(description) && !(flags & MSG_DONTWAIT);
}

long attempt_or_wait(const struct description *description, int flags, int64_t timeout,
                     long (*attempt)(void *), void *context) {
    long result = attempt(context);
    if (result == -EAGAIN && may_wait(description, flags)) {
        result = spin_and_retry(description, attempt, context);
    }
    if (result == -EAGAIN && may_wait(description, flags)) {
        result = retry_when_raised(description->endpoint, timeout, attempt, context);
    }
    return result;
}

long end_run(const struct description *description, const struct transfer *transfer,
             int64_t timeout, long (*attempt)(void *), void *context) {
    long result = attempt_or_wait(description, transfer->flags, timeout, attempt, context);
    return transfer_result(transfer, result);
}

long end_receive(uint32_t endpoint, struct transfer *transfer) {
    if (ring_used(endpoint) == 0) {
        return 0;
    }
    struct wakeups wakeups = {0};
    if (!transfer->has_read_lock) {
        lock_acquire(&end_at(endpoint)->read_lock);
    }
    /* Descriptors are attached before their bytes are published, so the bytes are counted first. */
    uint32_t arrived = ring_used(endpoint);
    arrived = (uint32_t)smaller(arrived, urgent_distance(endpoint));
    long taken =
        ring_drain(endpoint, 0, (uint32_t)smaller(arrived, rights_read_limit(endpoint)), transfer);
    if (taken > 0 && !(transfer->flags & MSG_PEEK)) {
        rights_deliver(endpoint, (uint32_t)taken, transfer);
        ring_consume(endpoint, (uint32_t)taken, &wakeups);
    }
    if (!transfer->has_read_lock) {
        lock_release(&end_at(endpoint)->read_lock);
    }
    wakeups_deliver(&wakeups);
    return taken;
}

bool end_has_space(uint32_t endpoint, uint32_t capacity, size_t size) {
    if (ring_used(peer_of(endpoint)) + size <= capacity) {
        return true;
    }
    channel_want_space(endpoint);
    return ring_used(peer_of(endpoint)) + size <= capacity;
}

long end_send(uint32_t endpoint, struct transfer *transfer, uint32_t capacity, size_t at_least) {
    struct wakeups wakeups = {0};
    struct transfer sent = *transfer;
    size_t held_back = end_at(endpoint)->is_socket ? 0 : sent.left - smaller(sent.left, PIECE_SIZE);
    sent.left -= held_back;
    uint32_t receiver = peer_of(endpoint);
    lock_acquire(&end_at(receiver)->write_lock);
    long filled =
        end_has_space(endpoint, capacity, at_least) ? ring_fill(receiver, capacity, 0, &sent) : 0;
    long error = filled > 0 ? rights_attach(receiver, (uint32_t)filled, &sent) : filled;
    if (filled > 0 && !error) {
        *transfer = sent;
        transfer->left += held_back;
        if (sent.flags & MSG_OOB && sent.left == 0) {
            urgent_mark(receiver, (uint32_t)filled);
        }
        ring_publish(receiver, (uint32_t)filled, &wakeups);
    }
    lock_release(&end_at(receiver)->write_lock);
    wakeups_deliver(&wakeups);
    return error ? error : filled;
}

long end_broken(const struct transfer *transfer) {
    if (!(transfer->flags & MSG_NOSIGNAL)) {
        signal_raise(SIGPIPE);
    }
    return -EPIPE;
}
