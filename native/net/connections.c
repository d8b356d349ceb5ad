/*
 * Each connection has one channel: the even endpoint is the guest's, the odd one net's. The guest
 * supplies the channel of an outgoing connection, and net that of an incoming one. All that net
 * relies on is in the private table here. The channel only says what the guest wants.
 */
#include "net/net.h"

#include "lib/network/sites/site_check.h"
#include "lib/service/service.h"
#include "net/switch.h"
#include "operations.h"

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
    bool
        is_unix; /* inside. All that the guest wrote to such a socket arrives, however it closes. */
    bool received_all;
    bool sent_all;
    bool has_told_error;
    bool is_switched; /* The guest moves its bytes: see switch.h. */
    bool sends_edges;
    bool is_abandoned;
    enum protocol protocol; /* UDP only if it is switched */
    struct peer_socket socket;
    uint32_t generation;
    struct address asked; /* by the guest; the port is 0 unless the rules were what allowed it */
    struct address peer;  /* what that means on the host */
} connections[MAX_CONNECTIONS];

_Static_assert((int)FIRST_INCOMING <= MAX_SITE_CHECKS, "each outgoing connection has a slot");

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

/* The guest's writes fail from now on. Its reads go on until all that has arrived is in the ring.
 */
static void tell_guest_of_error(struct connection *connection) {
    int error = connection->socket.error;
    if (error && !connection->has_told_error) {
        connection->has_told_error = true;
        tell_guest(connection, 0, error == -EPIPE ? CHANNEL_BROKEN : CHANNEL_RESET);
    }
}

static void reset_guest(struct connection *connection) {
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
    for (int turn = 0; connection->socket.readable && !connection->received_all; turn++) {
        struct span space = space_for_guest(connection);
        if (space.size == 0) {
            return;
        }
        if (turn == TRANSFERS_PER_TURN) {
            serve_again_soon(connection);
            return;
        }
        long size = peer_socket_receive(&connection->socket, space);
        if (size > 0) {
            ring_publish(guest_endpoint(connection), (uint32_t)size, &net_wakeups);
        } else if (size == 0) {
            connection->received_all = true;
            tell_guest(connection, SIDE_SHUT_WRITE, 0);
        } else if (size != -EAGAIN) {
            reset_guest(connection);
        }
    }
}

/* Returns whether the ring is empty. */
static bool send(struct connection *connection) {
    struct peer_socket *socket = &connection->socket;
    for (int turn = 0;; turn++) {
        struct span data = ring_readable(own_endpoint(connection), 0);
        if (data.size == 0 || !socket->writable || socket->error) {
            return data.size == 0;
        }
        if (turn == TRANSFERS_PER_TURN) {
            serve_again_soon(connection);
            return false;
        }
        size_t size = peer_socket_send(socket, data);
        bytes_sent += size;
        ring_consume(own_endpoint(connection), (uint32_t)size, &net_wakeups);
    }
}

static bool is_handed_in(const struct connection *connection) {
    return connection->open && connection->is_switched && connection->stage == STAGE_ESTABLISHED;
}

static void hand_in(const struct connection *connection) {
    switch_hand_in(connection->socket.id, guest_endpoint(connection), connection->generation);
}

/* As in Linux, unread bytes make it a reset, and so does never having been accepted. */
static bool ends_with_reset(const struct connection *connection) {
    if (connection->is_abandoned) {
        return guest_ended; /* Until then, a reset would wait for the copy that is in the queue. */
    }
    char unread;
    uint32_t guest_state = atomic_load(channel_state(guest_endpoint(connection)));
    return connection->received_all || guest_state & (CHANNEL_RESET | CHANNEL_ABORTS_ON_CLOSE) ||
           backend_receive(connection->socket.id, (struct span){&unread, 1}) > 0;
}

static void end_handed_in(const struct connection *connection) {
    if (connection->sends_edges) {
        switch_ignore_edges(connection->socket.id);
    }
    if (connection->protocol == PROTOCOL_UDP) {
        switch_silence_datagrams(connection->socket.id, &connection->peer);
    } else if (ends_with_reset(connection)) {
        switch_reset(connection->socket.id, index_of(connection) < FIRST_INCOMING);
    } else {
        switch_finish(connection->socket.id);
    }
}

/* Unless the socket has been closed in order before, its peer sees a reset. */
static void release(struct connection *connection) {
    if (is_handed_in(connection)) {
        end_handed_in(connection);
    }
    peer_socket_close(&connection->socket, false);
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
    connection->socket.writable = true;
    if (connection->is_switched) {
        hand_in(connection);
    }
    tell_guest(connection, 0,
               CHANNEL_ESTABLISHED | (connection->is_switched ? CHANNEL_SWITCHED : 0));
}

static int try_connecting(const struct connection *connection) {
    if (connection->is_switched) {
        return switch_connect(connection->socket.id, &connection->peer, index_of(connection));
    }
    return connection->stage == STAGE_CONNECTING
               ? backend_connect(connection->socket.id, &connection->peer)
               : door_take_answer(connection->socket.id);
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
        peer_socket_close(&connection->socket, false);
        connection->socket.id = dial_containers_loopback(connection);
        error = connection->socket.id < 0 ? connection->socket.id : try_connecting(connection);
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
    if (workload) {
        connection->stage = STAGE_AT_PEERS_DOOR;
        connection->socket.kind = PEER_DOOR;
        return door_dial_peer(workload, guest->peer.port, index_of(connection));
    }
    connection->stage = STAGE_CONNECTING;
    if (switch_is_on()) {
        connection->is_switched = true;
        return switch_open(&connection->peer, PROTOCOL_TCP);
    }
    if (egress_rests_on_name(&guest->peer)) {
        connection->socket.site_check =
            site_check_start(index_of(connection), &guest->peer, &guest->caller);
    }
    return backend_open_stream(&connection->peer, index_of(connection));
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
    if (!plan->door.joins) {
        return dial_containers_loopback(connection);
    }
    connection->stage = STAGE_AT_PEERS_DOOR;
    connection->is_unix = guest->request.target == DOOR_TO_UNIX;
    connection->socket.kind = PEER_DOOR;
    return door_dial_joined(guest->request, index_of(connection));
}

static int dial_host_socket(struct connection *connection) {
    connection->is_unix = true;
    connection->socket.kind = PEER_UNIX;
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
        .open = true, .socket.id = -1, .generation = guest_state >> CHANNEL_GENERATION_SHIFT};
    open_count++;
    switch (guest.kind) {
    case DIAL_ADDRESS:
        connection->socket.id = dial_address(connection, &guest);
        break;
    case DIAL_SWITCHED_DATAGRAMS:
        connection->socket.id = dial_switched_datagrams(connection, &guest);
        break;
    case DIAL_JOINED:
        connection->socket.id = dial_joined_workload(connection, &guest);
        break;
    case DIAL_HOST_SOCKET:
        connection->socket.id = dial_host_socket(connection);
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
    if (connection->socket.id < 0) {
        end_dial(connection, connection->socket.id);
    }
}

/* In each the state was read before the ring, so a ring that the guest has done with stays empty.
 */

static void serve_open_stream(struct connection *connection, uint32_t guest_state) {
    bool has_half_closed = guest_state & side_bits(guest_endpoint(connection), SIDE_SHUT_WRITE) &&
                           plan->operations >> OPERATION_NET_HALF_CLOSE & 1;
    if (!connection->sent_all && send(connection) && has_half_closed) {
        connection->sent_all = peer_socket_end(&connection->socket, false);
    }
    receive(connection);
    tell_guest_of_error(connection);
}

/* A process that was killed, or that had threads, has not closed its sockets itself. */
static bool guest_has_aborted(const struct connection *connection, uint32_t guest_state) {
    uint32_t endpoint = guest_endpoint(connection);
    if (guest_state & side_bits(endpoint, SIDE_CLOSED)) {
        return guest_state & CHANNEL_RESET;
    }
    return guest_state & (CHANNEL_RESET | CHANNEL_ABORTS_ON_CLOSE) || ring_used(endpoint) > 0;
}

/* Linux answers that with a reset, without which a peer that only writes would wait for ever. */
static bool peer_sends_after_close(struct connection *connection) {
    char byte;
    return connection->socket.readable &&
           peer_socket_receive(&connection->socket, (struct span){&byte, 1}) > 0;
}

static void serve_closed_stream(struct connection *connection, uint32_t guest_state) {
    struct peer_socket *socket = &connection->socket;
    bool is_aborted = connection->is_abandoned || guest_has_aborted(connection, guest_state);
    bool is_empty = connection->sent_all || send(connection);
    if (!is_empty && !connection->is_unix && peer_sends_after_close(connection)) {
        is_aborted = true;
    }
    if (socket->error || (is_aborted && (is_empty || !connection->is_unix))) {
        release(connection);
    } else if (is_empty && (connection->sent_all || peer_socket_end(socket, true))) {
        peer_socket_close(socket, true);
        release(connection);
    }
}

static void serve_handed_in(struct connection *connection, uint32_t guest_state, bool closed) {
    if (closed || guest_state & CHANNEL_RESET) {
        release(connection);
    } else if (guest_state & CHANNEL_WANTS_EDGES && !connection->sends_edges) {
        connection->sends_edges = true;
        switch_watch_edges(connection->socket.id, index_of(connection));
    }
}

/* Once the housekeeper has been asked, the channel is not reused until it has answered. */
static void admit_at_door(struct connection *connection, uint32_t guest_state, bool closed) {
    int error = 0;
    if (guest_state & CHANNEL_ESTABLISHED) {
        door_answer(connection->socket.id, 0);
        connection->stage = STAGE_ESTABLISHED;
    } else if (closed) {
        error = -ECONNREFUSED;
    } else if (connection->stage == STAGE_AWAITING_REQUEST) {
        struct knock knock = {guest_endpoint(connection), connection->generation, {0}};
        error = door_take_request(connection->socket.id, &knock);
        connection->is_unix = knock.request.target == DOOR_TO_UNIX;
        connection->stage = error ? STAGE_AWAITING_REQUEST : STAGE_AWAITING_GUEST;
    }
    if (error && error != -EAGAIN) {
        door_answer(connection->socket.id, error);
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
    } else if (connection->open && connection->stage == STAGE_ESTABLISHED && closed) {
        serve_closed_stream(connection, guest_state);
    } else if (connection->open && connection->stage == STAGE_ESTABLISHED) {
        serve_open_stream(connection, guest_state);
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
        .is_switched = switches,
        .socket = {.id = id, .writable = true},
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

int connection_accept(int listener, bool is_expected, struct arrival *arrival) {
    return accept_client(listener, arrival, is_expected && switch_is_on());
}

int connection_accept_at_door(int listener) {
    struct arrival arrival;
    int error = accept_client(listener, &arrival, false);
    if (!error) {
        connection_of(arrival.endpoint)->stage = STAGE_AWAITING_REQUEST;
        connection_of(arrival.endpoint)->socket.kind = PEER_DOOR;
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
    peer_socket_note_events(&connection->socket, events);
    serve(connection);
    if (connection->open && events & EPOLLERR && connection->received_all) {
        peer_socket_fail(&connection->socket, -EPIPE); /* No read is left that would find it. */
        serve(connection);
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

static bool is_still_allowed(const struct connection *connection) {
    const struct site_check *site_check = connection->socket.site_check;
    return egress_permits(&connection->asked, connection->protocol) &&
           (!site_check || site_check_still_holds(site_check));
}

void egress_revise(void) {
    flows_revise();
    for (uint32_t index = 0; index < FIRST_INCOMING && open_count > 0; index++) {
        struct connection *connection = &connections[index];
        if (!connection->open || !connection->asked.port || is_still_allowed(connection)) {
            continue;
        }
        if (connection->stage == STAGE_ESTABLISHED) {
            reset_guest(connection);
            release(connection);
        } else {
            end_dial(connection, -ENETUNREACH);
        }
    }
}

void connections_retry(void) {
    for (uint32_t index = 0; index < MAX_CONNECTIONS && open_count > 0; index++) {
        if (connections[index].open) {
            connections[index].socket.writable = true;
            serve(&connections[index]);
        }
    }
}

void connections_end_guest(void) {
    guest_ended = true;
    ports_close(); /* first, so that the clients that still wait there are known as such */
    connections_retry();
}

uint32_t connections_open(void) {
    return open_count;
}

uint64_t connections_bytes_sent(void) {
    return bytes_sent;
}
