/*
 * Each connection has one channel: the even endpoint is the guest's, the odd one net's. The guest
 * supplies the channel of an outgoing connection, and net that of an incoming one. All that net
 * relies on is in the private table here. The channel only says what the guest wants.
 */
#include "services/net/net.h"

#include "operations.h"
#include "services/net/switch.h"
#include "services/service.h"

#include <errno.h>
#include <sys/epoll.h>

enum {
    MAX_CONNECTIONS = WIRE_GUEST_ENDPOINT / 2,
    FIRST_INCOMING = FIRST_NET_ENDPOINT / 2,
    TRANSFERS_PER_TURN = 4, /* so that one busy connection cannot starve the others */
};

enum stage {
    STAGE_ESTABLISHED,
    STAGE_CONNECTING,
    STAGE_AT_PEERS_DOOR,    /* until its answer comes */
    STAGE_AWAITING_REQUEST, /* This and the next are for clients of our own door. */
    STAGE_AWAITING_GUEST,
};

static struct connection {
    bool open;
    uint8_t stage;
    bool reads_stop_short; /* at descriptors from a Unix socket, which the kernel then closes */
    bool readable;
    bool writable;
    bool hung_up; /* so a short read does not mean that there is nothing more to learn */
    bool received_all;
    bool sent_all;
    bool is_switched; /* The guest moves its bytes: see switch.h. */
    bool sends_edges;
    bool is_abandoned;
    enum protocol protocol; /* UDP only if it is switched */
    int id;
    uint32_t generation;
    struct address asked; /* by the guest; the port is 0 unless the rules were what allowed it */
    struct address peer;  /* what that means on the host */
} connections[MAX_CONNECTIONS];

static uint32_t open_count;
static uint64_t bytes_sent;
static uint32_t lowest_free = FIRST_INCOMING;
static bool guest_ended;

static uint32_t index_of(const struct connection *connection) {
    return (uint32_t)(connection - connections);
}

static uint32_t guest_endpoint(const struct connection *connection) {
    return 2 * index_of(connection);
}

static uint32_t own_endpoint(const struct connection *connection) {
    return peer_of(guest_endpoint(connection));
}

static struct connection *connection_of(uint32_t endpoint) {
    return &connections[endpoint / 2 % MAX_CONNECTIONS];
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
            connection->readable =
                (size_t)size == space.size || connection->hung_up || connection->reads_stop_short;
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
static void send(struct connection *connection, bool guest_is_done, bool guest_has_closed) {
    for (int turn = 0; !connection->sent_all; turn++) {
        struct span data = ring_readable(own_endpoint(connection), 0);
        if (data.size == 0 && guest_is_done) {
            if (!guest_has_closed && plan->operations >> OPERATION_NET_HALF_CLOSE & 1) {
                backend_finish_sending(connection->id);
            }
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
            bytes_sent += (uint64_t)size;
            ring_consume(own_endpoint(connection), (uint32_t)size, &net_wakeups);
        } else if (size == -EAGAIN) {
            connection->writable = false;
        } else {
            break_connection(connection, size);
        }
    }
}

static bool is_handed_in(const struct connection *connection) {
    return connection->open && connection->is_switched && connection->stage == STAGE_ESTABLISHED;
}

static void hand_in(const struct connection *connection) {
    switch_hand_in(connection->id, guest_endpoint(connection), connection->generation);
}

/* As in Linux, unread bytes make it a reset. That would wait for a copy that is in the queue. */
static bool ends_with_reset(const struct connection *connection) {
    char unread;
    return !connection->is_abandoned &&
           (connection->received_all ||
            atomic_load(channel_state(guest_endpoint(connection))) & CHANNEL_RESET ||
            backend_receive(connection->id, (struct span){&unread, 1}) > 0);
}

static void end_handed_in(const struct connection *connection) {
    if (connection->sends_edges) {
        switch_ignore_edges(connection->id);
    }
    if (connection->protocol == PROTOCOL_UDP) {
        switch_silence_datagrams(connection->id, &connection->peer);
    } else if (ends_with_reset(connection)) {
        switch_reset(connection->id, index_of(connection) < FIRST_INCOMING);
    } else {
        switch_finish(connection->id);
    }
}

static void release(struct connection *connection) {
    if (is_handed_in(connection)) {
        end_handed_in(connection);
    }
    if (connection->id >= 0) {
        backend_close(connection->id);
    }
    connection->open = false;
    open_count--;
    if (index_of(connection) < FIRST_INCOMING) {
        tell_guest(connection, 0, CHANNEL_RELEASED);
    } else if (index_of(connection) < lowest_free) {
        lowest_free = index_of(connection);
    }
}

static void end_dial(struct connection *connection, int error) {
    shared->dials[index_of(connection)].error = -error;
    release(connection);
}

static void establish(struct connection *connection) {
    connection->stage = STAGE_ESTABLISHED;
    connection->writable = true;
    if (connection->is_switched) {
        hand_in(connection);
    }
    tell_guest(connection, 0,
               CHANNEL_ESTABLISHED | (connection->is_switched ? CHANNEL_SWITCHED : 0));
}

static int try_connecting(const struct connection *connection) {
    if (connection->is_switched) {
        return switch_connect(connection->id, &connection->peer, index_of(connection));
    }
    return connection->stage == STAGE_CONNECTING
               ? backend_connect(connection->id, &connection->peer)
               : door_take_answer(connection->id);
}

/* The containers of a pod share their namespace's loopback, which is what `host` rules are about.
 */
static int dial_containers_loopback(struct connection *connection) {
    struct address as_host = address_at_port(address_of_host(), connection->peer.port);
    if (!plan->container.is_set || !address_is_loopback(&connection->peer) ||
        !egress_permits(&as_host, PROTOCOL_TCP)) {
        return -ECONNREFUSED;
    }
    connection->stage = STAGE_CONNECTING;
    return backend_open_stream(&connection->peer, index_of(connection));
}

static void continue_connecting(struct connection *connection) {
    int error = try_connecting(connection);
    if (error == -ECONNREFUSED && connection->stage == STAGE_AT_PEERS_DOOR) {
        backend_close(connection->id);
        connection->id = dial_containers_loopback(connection);
        error = connection->id < 0 ? connection->id : try_connecting(connection);
    }
    if (error == 0) {
        establish(connection);
    } else if (error != -EINPROGRESS) {
        end_dial(connection, error);
    }
}

/* The guest's request is copied out once, so what is checked is what is used. */
static struct dial read_dial(const struct connection *connection) {
    struct dial dial = shared->dials[index_of(connection)];
    __asm__ volatile("" : "+m"(dial));
    return dial;
}

/* Each returns the connection's identifier or -errno. */

static int dial_address(struct connection *connection, const struct dial *guest) {
    connection->asked = guest->peer;
    connection->peer = guest->peer;
    if (!egress_route(&guest->caller, &connection->peer, PROTOCOL_TCP)) {
        return -ENETUNREACH;
    }
    const struct plan_peer *workload = egress_peer_at(&guest->peer);
    if (!workload) {
        connection->stage = STAGE_CONNECTING;
        connection->is_switched = switch_is_on();
        return connection->is_switched
                   ? switch_open(&connection->peer, PROTOCOL_TCP)
                   : backend_open_stream(&connection->peer, index_of(connection));
    }
    struct door_request request = {.target = DOOR_TO_PORT, .address.port = guest->peer.port};
    connection->stage = STAGE_AT_PEERS_DOOR;
    return door_dial(workload->name, request, index_of(connection));
}

static int dial_switched_datagrams(struct connection *connection, const struct dial *guest) {
    connection->asked = guest->peer;
    connection->peer = guest->peer;
    connection->protocol = PROTOCOL_UDP;
    if (!switch_is_on() || !egress_route(&guest->caller, &connection->peer, PROTOCOL_UDP)) {
        return -ENETUNREACH;
    }
    connection->stage = STAGE_CONNECTING;
    connection->is_switched = true;
    return switch_open(&connection->peer, PROTOCOL_UDP);
}

static int dial_joined_workload(struct connection *connection, const struct dial *guest) {
    if (guest->request.target == DOOR_TO_ADDRESS) {
        connection->peer = guest->request.address;
    }
    connection->stage = STAGE_AT_PEERS_DOOR;
    return plan->door.joins ? door_dial(plan->door.name, guest->request, index_of(connection))
                            : dial_containers_loopback(connection);
}

static int dial_host_socket(struct connection *connection) {
    connection->reads_stop_short = true;
    int id = host_socket_dial(index_of(connection));
    if (id >= 0) {
        establish(connection);
    }
    return id;
}

/* The channel of such a question carries nothing, and is released with the answer. */
static int check_datagram_route(const struct dial *guest) {
    if (guest->kind == DIAL_DATAGRAMS_QUIETLY) {
        return egress_permits(&guest->peer, PROTOCOL_UDP) ? 0 : -ENETUNREACH;
    }
    int flow = flow_open(&guest->caller, guest->port, &guest->peer);
    return flow < 0 ? flow : 0;
}

static void start_outgoing(struct connection *connection, uint32_t guest_state) {
    struct dial guest = read_dial(connection);
    *connection = (struct connection){
        .open = true, .id = -1, .generation = guest_state >> CHANNEL_GENERATION_SHIFT};
    open_count++;
    switch (guest.kind) {
    case DIAL_ADDRESS:
        connection->id = dial_address(connection, &guest);
        break;
    case DIAL_SWITCHED_DATAGRAMS:
        connection->id = dial_switched_datagrams(connection, &guest);
        break;
    case DIAL_JOINED:
        connection->id = dial_joined_workload(connection, &guest);
        break;
    case DIAL_HOST_SOCKET:
        connection->id = dial_host_socket(connection);
        break;
    case DIAL_OPEN_PORT:
        end_dial(connection, opened_ports_open(PROTOCOL_TCP, &guest.peer));
        return;
    case DIAL_OPEN_DATAGRAMS:
        end_dial(connection, opened_ports_open(PROTOCOL_UDP, &guest.peer));
        return;
    default:
        end_dial(connection, check_datagram_route(&guest));
        return;
    }
    if (connection->id < 0) {
        end_dial(connection, connection->id);
    }
}

static void serve_stream(struct connection *connection, uint32_t guest_state, bool closed) {
    send(connection, closed || guest_state & side_bits(guest_endpoint(connection), SIDE_SHUT_WRITE),
         closed);
    if (!closed) {
        receive(connection);
    } else if (connection->sent_all) {
        release(connection);
    }
}

static void serve_handed_in(struct connection *connection, uint32_t guest_state, bool closed) {
    if (closed || guest_state & CHANNEL_RESET) {
        release(connection);
    } else if (guest_state & CHANNEL_WANTS_EDGES && !connection->sends_edges) {
        connection->sends_edges = true;
        switch_watch_edges(connection->id, index_of(connection));
    }
}

/* Once the keeper has been asked, the channel is not reused until it has answered. */
static void admit_at_door(struct connection *connection, uint32_t guest_state, bool closed) {
    int error = 0;
    if (guest_state & CHANNEL_ESTABLISHED) {
        door_answer(connection->id, 0);
        connection->stage = STAGE_ESTABLISHED;
    } else if (closed) {
        error = -ECONNREFUSED;
    } else if (connection->stage == STAGE_AWAITING_REQUEST) {
        error =
            door_take_request(connection->id, guest_endpoint(connection), connection->generation);
        connection->stage = error ? STAGE_AWAITING_REQUEST : STAGE_AWAITING_GUEST;
    }
    if (error && error != -EAGAIN) {
        door_answer(connection->id, error);
        release(connection);
    }
}

static void advance(struct connection *connection, uint32_t guest_state, bool closed) {
    if (index_of(connection) >= FIRST_INCOMING) {
        admit_at_door(connection, guest_state, closed);
    } else if (closed) {
        release(connection);
    } else {
        continue_connecting(connection);
    }
}

static void serve(struct connection *connection) {
    uint32_t endpoint = guest_endpoint(connection);
    uint32_t guest_state = atomic_load(channel_state(endpoint));
    bool closed = guest_ended || guest_state & side_bits(endpoint, SIDE_CLOSED);
    if (!connection->open && !guest_ended && endpoint < FIRST_NET_ENDPOINT &&
        is_with_net(guest_state)) {
        start_outgoing(connection, guest_state);
    }
    if (connection->open && connection->stage != STAGE_ESTABLISHED) {
        advance(connection, guest_state, closed);
    }
    if (is_handed_in(connection)) {
        serve_handed_in(connection, guest_state, closed);
    } else if (connection->open && connection->stage == STAGE_ESTABLISHED) {
        serve_stream(connection, guest_state, closed);
    }
}

static int accept_client(int listener, struct arrival *arrival, bool switches) {
    while (lowest_free < MAX_CONNECTIONS && connections[lowest_free].open) {
        lowest_free++;
    }
    if (lowest_free == MAX_CONNECTIONS) {
        return -EMFILE;
    }
    int id = switches ? switch_accept(listener, &arrival->peer)
                      : backend_accept(listener, lowest_free, &arrival->peer);
    if (id < 0) {
        return id;
    }
    struct connection *connection = &connections[lowest_free];
    *connection = (struct connection){
        .open = true,
        .writable = true,
        .is_switched = switches,
        .id = id,
        .generation = connection->generation + 1,
    };
    open_count++;
    arrival->endpoint = guest_endpoint(connection);
    arrival->generation = connection->generation;
    channel_reset(arrival->endpoint, connection->generation);
    atomic_store(&endpoint_at(own_endpoint(connection))->watchers[0], WATCHER_NET);
    if (switches) {
        hand_in(connection);
        channel_mark(arrival->endpoint, connection->generation, CHANNEL_SWITCHED);
    }
    return 0;
}

int connection_accept(int listener, struct arrival *arrival) {
    return accept_client(listener, arrival, switch_is_on());
}

int connection_accept_at_door(int listener) {
    struct arrival arrival;
    int error = accept_client(listener, &arrival, false);
    if (!error) {
        connection_of(arrival.endpoint)->stage = STAGE_AWAITING_REQUEST;
        serve(connection_of(arrival.endpoint));
    }
    return error;
}

void connection_abandon(const struct arrival *arrival) {
    struct connection *connection = connection_of(arrival->endpoint);
    connection->is_abandoned |= connection->generation == arrival->generation;
    channel_mark(arrival->endpoint, arrival->generation, side_bits(arrival->endpoint, SIDE_CLOSED));
    serve(connection);
}

void connection_handle_events(uint32_t index, uint32_t events) {
    struct connection *connection = &connections[index % MAX_CONNECTIONS];
    if (is_handed_in(connection)) {
        atomic_fetch_add(&shared->switching.arrivals[index_of(connection)],
                         events & EPOLLIN ? 1 : 0);
        endpoint_raise(guest_endpoint(connection), &net_wakeups);
        serve(connection);
        return;
    }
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
        if (endpoint < WIRE_GUEST_ENDPOINT) {
            serve(connection_of((uint32_t)endpoint));
        }
    }
}

void connections_hand_in_wanted(void) {
    _Atomic uint32_t *wanted = &shared->switching.wanted;
    uint32_t guest_choice = switch_is_on() ? atomic_load(wanted) : 0;
    if (!guest_choice) {
        return;
    }
    const struct connection *connection = connection_of(guest_choice);
    if (is_handed_in(connection)) {
        hand_in(connection);
    }
    atomic_compare_exchange_strong(wanted, &guest_choice, 0);
    ipc_wake_futex(wanted);
}

void egress_revise(void) {
    flows_revise();
    for (uint32_t index = 0; index < FIRST_INCOMING && open_count > 0; index++) {
        struct connection *connection = &connections[index];
        if (!connection->open || !connection->asked.port ||
            egress_permits(&connection->asked, connection->protocol)) {
            continue;
        }
        if (connection->stage == STAGE_ESTABLISHED) {
            break_connection(connection, -ECONNRESET);
            release(connection);
        } else {
            end_dial(connection, -ENETUNREACH);
        }
    }
}

void connections_end_guest(void) {
    guest_ended = true;
    for (uint32_t index = 0; index < MAX_CONNECTIONS && open_count > 0; index++) {
        if (connections[index].open) {
            serve(&connections[index]);
        }
    }
}

uint32_t connections_open(void) {
    return open_count;
}

uint64_t connections_bytes_sent(void) {
    return bytes_sent;
}
