/*
 * Each connection owns one channel: the even endpoint is the guest's, the odd one net's. All that
 * net relies on is in the private table here. The channel only says what the guest wants.
 */
#include "services/net/net.h"

#include <errno.h>
#include <sys/epoll.h>

enum {
    MAX_CONNECTIONS = (MAX_ENDPOINTS - FIRST_NET_ENDPOINT) / 2,
    TRANSFERS_PER_TURN = 4, /* so that one busy connection cannot starve the others */
};

static struct connection {
    bool open;
    bool readable;
    bool writable;
    bool hung_up; /* so a short read does not mean that there is nothing more to learn */
    bool received_all;
    bool sent_all;
    int id;
    uint32_t generation;
} connections[MAX_CONNECTIONS];

static uint32_t open_count;
static uint32_t lowest_free;
static uint32_t extent;
static bool guest_ended;

static uint32_t guest_endpoint(const struct connection *connection) {
    return FIRST_NET_ENDPOINT + 2 * (uint32_t)(connection - connections);
}

static uint32_t own_endpoint(const struct connection *connection) {
    return peer_of(guest_endpoint(connection));
}

static struct connection *connection_of(uint32_t endpoint) {
    return &connections[(endpoint - FIRST_NET_ENDPOINT) / 2 % MAX_CONNECTIONS];
}

static void serve_again_soon(const struct connection *connection) {
    bitset_add(&shared->watchers[WATCHER_NET].ready, own_endpoint(connection));
}

static void tell_guest(const struct connection *connection, uint32_t side, uint32_t channel) {
    uint32_t endpoint = own_endpoint(connection);
    channel_mark(endpoint, connection->generation, side_bits(endpoint, side) | channel);
    endpoint_raise(guest_endpoint(connection), &net_wakeups);
}

static void break_connection(struct connection *connection, long error) {
    connection->sent_all = true;
    if (error == -EPIPE) {
        tell_guest(connection, 0, CHANNEL_BROKEN);
        return;
    }
    connection->received_all = true;
    tell_guest(connection, SIDE_SHUT_WRITE | SIDE_CLOSED, CHANNEL_RESET);
}

static struct span space_for_guest(const struct connection *connection) {
    struct span space = ring_writable(guest_endpoint(connection), RING_SIZE, 0);
    if (space.size == 0) {
        channel_want_space(own_endpoint(connection));
        space = ring_writable(guest_endpoint(connection), RING_SIZE, 0);
    }
    return space;
}

static void receive(struct connection *connection) {
    for (int turn = 0; connection->readable && !connection->received_all; turn++) {
        struct span space = space_for_guest(connection);
        if (space.size == 0) {
            return;
        }
        if (turn == TRANSFERS_PER_TURN) {
            serve_again_soon(connection);
            return;
        }
        long size = backend_receive(connection->id, space);
        if (size > 0) {
            ring_publish(guest_endpoint(connection), (uint32_t)size, &net_wakeups);
            connection->readable = (size_t)size == space.size || connection->hung_up;
        } else if (size == 0) {
            connection->received_all = true;
            tell_guest(connection, SIDE_SHUT_WRITE, 0);
        } else if (size == -EAGAIN) {
            connection->readable = false;
        } else {
            break_connection(connection, size);
        }
    }
}

/* `guest_is_done` was read before the ring, so an empty ring then stays empty. */
static void send(struct connection *connection, bool guest_is_done) {
    for (int turn = 0; !connection->sent_all; turn++) {
        struct span data = ring_readable(own_endpoint(connection), 0);
        if (data.size == 0 && guest_is_done) {
            backend_finish_sending(connection->id);
            connection->sent_all = true;
        }
        if (data.size == 0 || !connection->writable) {
            return;
        }
        if (turn == TRANSFERS_PER_TURN) {
            serve_again_soon(connection);
            return;
        }
        long size = backend_send(connection->id, data);
        if (size >= 0) {
            ring_consume(own_endpoint(connection), (uint32_t)size, &net_wakeups);
        } else if (size == -EAGAIN) {
            connection->writable = false;
        } else {
            break_connection(connection, size);
        }
    }
}

static void release(struct connection *connection) {
    uint32_t index = (uint32_t)(connection - connections);
    backend_close(connection->id);
    connection->open = false;
    open_count--;
    lowest_free = index < lowest_free ? index : lowest_free;
}

static void serve(struct connection *connection) {
    if (!connection->open) {
        return;
    }
    uint32_t endpoint = guest_endpoint(connection);
    uint32_t guest_state = atomic_load(channel_state(endpoint));
    bool closed = guest_ended || guest_state & side_bits(endpoint, SIDE_CLOSED);
    send(connection, closed || guest_state & side_bits(endpoint, SIDE_SHUT_WRITE));
    if (!closed) {
        receive(connection);
    } else if (connection->sent_all) {
        release(connection);
    }
}

int connection_accept(int listener, struct arrival *arrival) {
    while (lowest_free < MAX_CONNECTIONS && connections[lowest_free].open) {
        lowest_free++;
    }
    if (lowest_free == MAX_CONNECTIONS) {
        return -EMFILE;
    }
    int id = backend_accept(listener, lowest_free, &arrival->peer);
    if (id < 0) {
        return id;
    }
    struct connection *connection = &connections[lowest_free];
    *connection = (struct connection){
        .open = true,
        .writable = true,
        .id = id,
        .generation = connection->generation + 1,
    };
    open_count++;
    extent = lowest_free >= extent ? lowest_free + 1 : extent;
    arrival->endpoint = guest_endpoint(connection);
    arrival->generation = connection->generation;
    channel_reset(arrival->endpoint, connection->generation);
    atomic_store(&endpoint_at(own_endpoint(connection))->watchers[0], WATCHER_NET);
    return 0;
}

void connection_abandon(const struct arrival *arrival) {
    channel_mark(arrival->endpoint, arrival->generation, side_bits(arrival->endpoint, SIDE_CLOSED));
    serve(connection_of(arrival->endpoint));
}

void connection_handle_events(uint32_t index, uint32_t events) {
    struct connection *connection = &connections[index % MAX_CONNECTIONS];
    connection->hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    connection->readable |= (events & EPOLLIN) || connection->hung_up;
    connection->writable |= (events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
    serve(connection);
    if (connection->open && events & EPOLLERR && connection->received_all &&
        !connection->sent_all) {
        break_connection(connection, -EPIPE); /* Reading has ended, so it would not find this. */
    }
}

void connections_serve_guest(void) {
    BITSET_DRAIN(endpoint, &shared->watchers[WATCHER_NET].ready) {
        serve(connection_of((uint32_t)endpoint));
    }
}

void connections_end_guest(void) {
    guest_ended = true;
    for (uint32_t index = 0; index < extent; index++) {
        serve(&connections[index]);
    }
}

uint32_t connections_open(void) {
    return open_count;
}
