/*
 * Each connection has one channel: the even endpoint is the guest's, the odd one net's. The guest
 * supplies the channel of an outgoing connection, and net that of an incoming one. All that net
 * relies on is in the private table here. The channel only says what the guest wants.
 */
#include "net/connections.h"

#include "lib/network/backend.h"
#include "lib/network/datagrams.h"
#include "lib/network/egress.h"
#include "lib/network/kernel_socket.h"
#include "lib/network/peer_sockets.h"
#include "lib/network/relay.h"
#include "lib/network/resolver_streams.h"
#include "lib/network/sites/site_check.h"
#include "lib/service/service.h"
#include "net/bound_sockets.h"
#include "net/host_sockets.h"
#include "net/opened_ports.h"
#include "net/packet_channel.h"
#include "net/switch.h"
#include "operations.h"

#include <errno.h>
#include <sys/epoll.h>

enum {
    MAX_CONNECTIONS = PACKETS_GUEST_ENDPOINT / 2,
    FIRST_INCOMING = FIRST_NET_ENDPOINT / 2,
};

enum stage {
    STAGE_ESTABLISHED,
    STAGE_CONNECTING,
    STAGE_AWAITING_REQUEST, /* for a client of our peer socket */
    STAGE_AWAITING_GUEST,   /* for such a client, or one of a socket that is bound on the host */
};

static struct connection {
    struct relay relay;
    uint8_t stage;
    bool has_told_error;
    bool is_switched; /* The guest moves its bytes: see switch.h. */
    bool sends_edges;
    bool is_abandoned;
    enum protocol protocol; /* UDP only if it is switched */
    uint32_t generation;
    struct address asked; /* by the guest; the port is 0 unless the rules were what allowed it */
    struct address peer;  /* what that means on the host */
} connections[MAX_CONNECTIONS];

_Static_assert((int)FIRST_INCOMING <= MAX_SITE_CHECKS, "each outgoing connection has a slot");
_Static_assert((int)MAX_CONNECTIONS <= MAX_RELAYS, "each connection is a relay");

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

static void tell_guest(const struct connection *connection, uint32_t side, uint32_t channel) {
    uint32_t endpoint = own_endpoint(connection);
    channel_mark(endpoint, connection->generation, side_bits(endpoint, side) | channel);
    endpoint_raise(guest_endpoint(connection), &net_wakeups);
}

/* The guest's writes fail from now on. Its reads go on until all that has arrived is in the ring.
 */
static void tell_guest_of_error(struct connection *connection) {
    int error = connection->relay.outer.error;
    if (error && !connection->has_told_error) {
        connection->has_told_error = true;
        tell_guest(connection, 0, error == -EPIPE ? CHANNEL_BROKEN : CHANNEL_RESET);
    }
}

/* ---- A channel as a relay's inner end ---- */

static struct span channel_space(uint32_t index) {
    const struct connection *connection = &connections[index];
    struct span space = ring_writable(guest_endpoint(connection), RING_SIZE, 0);
    if (space.size == 0) {
        channel_want_space(own_endpoint(connection));
        space = ring_writable(guest_endpoint(connection), RING_SIZE, 0);
    }
    return space;
}

static void channel_publish(uint32_t index, size_t size) {
    ring_publish(guest_endpoint(&connections[index]), (uint32_t)size, &net_wakeups);
}

static void channel_finish(uint32_t index, int error) {
    if (error) {
        tell_guest(&connections[index], SIDE_SHUT_WRITE | SIDE_CLOSED, CHANNEL_RESET);
    } else {
        tell_guest(&connections[index], SIDE_SHUT_WRITE, 0);
    }
}

static struct span channel_pending(uint32_t index) {
    return ring_readable(own_endpoint(&connections[index]), 0);
}

static void channel_consume(uint32_t index, size_t size) {
    ring_consume(own_endpoint(&connections[index]), (uint32_t)size, &net_wakeups);
}

static void serve_later(uint32_t index) {
    bitset_add(&shared->watchers[WATCHER_NET].ready, own_endpoint(&connections[index]));
}

/* ---- A connection's life ---- */

static bool is_handed_in(const struct connection *connection) {
    return connection->relay.is_open && connection->is_switched &&
           connection->stage == STAGE_ESTABLISHED;
}

static void hand_in(const struct connection *connection) {
    switch_hand_in(connection->relay.outer.id, guest_endpoint(connection), connection->generation);
}

/* As in Linux, unread bytes make it a reset, and so does never having been accepted. */
static bool ends_with_reset(const struct connection *connection) {
    if (connection->is_abandoned) {
        return guest_ended; /* Until then, a reset would wait for the copy that is in the queue. */
    }
    char unread;
    uint32_t guest_state = atomic_load(channel_state(guest_endpoint(connection)));
    return connection->relay.has_received_all ||
           guest_state & (CHANNEL_RESET | CHANNEL_ABORTS_ON_CLOSE) ||
           backend_receive(connection->relay.outer.id, (struct span){&unread, 1}) > 0;
}

static void end_handed_in(const struct connection *connection) {
    if (connection->sends_edges) {
        switch_ignore_edges(connection->relay.outer.id);
    }
    if (connection->protocol == PROTOCOL_UDP) {
        switch_silence_datagrams(connection->relay.outer.id, &connection->peer);
    } else if (ends_with_reset(connection)) {
        switch_reset(connection->relay.outer.id, index_of(connection) < FIRST_INCOMING);
    } else {
        switch_finish(connection->relay.outer.id);
    }
}

static void release(struct connection *connection, bool in_order) {
    if (is_handed_in(connection)) {
        end_handed_in(connection);
    }
    relay_close(&connection->relay, in_order);
    if (index_of(connection) < FIRST_INCOMING) {
        tell_guest(connection, 0, CHANNEL_RELEASED);
    }
}

static void end_dial(struct connection *connection, int error) {
    shared->dials[index_of(connection)].error = -error;
    release(connection, false);
}

static void establish(struct connection *connection) {
    connection->stage = STAGE_ESTABLISHED;
    connection->relay.outer.writable = true;
    if (connection->is_switched) {
        hand_in(connection);
    }
    tell_guest(connection, 0,
               CHANNEL_ESTABLISHED | (connection->is_switched ? CHANNEL_SWITCHED : 0));
}

static int try_connecting(const struct connection *connection) {
    if (connection->is_switched) {
        return switch_connect(connection->relay.outer.id, &connection->peer, index_of(connection));
    }
    const struct relay_socket *outer = &connection->relay.outer;
    return outer->kind == RELAY_SOCKET_PEER ? peer_socket_take_answer(outer->id)
                                            : backend_connect(outer->id, &connection->peer);
}

/* The guest's request is copied out once, so what is checked is what is used. */
static struct dial read_dial(const struct connection *connection) {
    struct dial dial = shared->dials[index_of(connection)];
    __asm__ volatile("" : "+m"(dial));
    return dial;
}

static int dial_resolver(struct connection *connection) {
    struct request_header guest = read_dial(connection).caller; /* It only words reports. */
    return resolver_stream_open(&connection->relay, &guest);
}

/*
 * The containers of a pod share their namespace's loopback, which is what `host` rules are about.
 * Where that cannot be reached, port 53 is the resolver's.
 */
static int dial_containers_loopback(struct connection *connection) {
    struct address as_host = address_at_port(address_of_host(), connection->peer.port);
    if (!plan->container.is_set || !address_is_loopback(&connection->peer) ||
        !egress_permits(&as_host, PROTOCOL_TCP)) {
        return connection->peer.port == DNS_PORT ? dial_resolver(connection) : -ECONNREFUSED;
    }
    return backend_open_stream(&connection->peer, NET_EVENT_CONNECTION, index_of(connection));
}

static void continue_connecting(struct connection *connection) {
    struct relay_socket *outer = &connection->relay.outer;
    int error = try_connecting(connection);
    if (error == -ECONNREFUSED && outer->kind == RELAY_SOCKET_PEER) {
        relay_socket_close(outer, false);
        outer->id = dial_containers_loopback(connection);
        error = outer->id < 0 ? outer->id : try_connecting(connection);
    }
    if (error == 0) {
        establish(connection);
    } else if (error != -EINPROGRESS) {
        end_dial(connection, error);
    }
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
        return peer_socket_dial(&connection->relay, workload, guest->peer.port);
    }
    if (switch_is_on()) {
        connection->is_switched = true;
        return socket_open(&connection->peer, SOCK_STREAM);
    }
    if (egress_rests_on_name(&guest->peer)) {
        connection->relay.outer.site_check =
            site_check_start(index_of(connection), &guest->peer, &guest->caller);
    }
    return backend_open_stream(&connection->peer, NET_EVENT_CONNECTION, index_of(connection));
}

static int dial_switched_datagrams(struct connection *connection, const struct dial *guest) {
    connection->asked = guest->peer;
    connection->peer = guest->peer;
    connection->protocol = PROTOCOL_UDP;
    if (!switch_is_on() || !egress_route(&guest->caller, &connection->peer, PROTOCOL_UDP)) {
        return -ENETUNREACH;
    }
    connection->is_switched = true;
    return socket_open(&connection->peer, SOCK_DGRAM);
}

static int dial_joined_workload(struct connection *connection, const struct dial *guest) {
    if (guest->request.target == PEER_TO_ADDRESS) {
        connection->peer = guest->request.address;
    }
    if (!plan->peer_socket.joins) {
        return dial_containers_loopback(connection);
    }
    connection->relay.flushes_before_reset = guest->request.target == PEER_TO_UNIX;
    return peer_socket_dial_joined(&connection->relay, guest->request);
}

static int dial_host_socket(struct connection *connection) {
    connection->relay.flushes_before_reset = true;
    connection->relay.outer.kind = RELAY_SOCKET_UNIX;
    bound_sockets_sweep(); /* One that the guest has just closed must refuse it. */
    int id = host_socket_dial(index_of(connection));
    if (id >= 0) {
        establish(connection);
    }
    return id;
}

/* The channel is new, so the datagram lies unbroken at the start of its ring. */
static int send_host_datagram(const struct connection *connection, const struct dial *guest) {
    struct span datagram = channel_pending(index_of(connection));
    bound_sockets_sweep();
    return host_socket_send(guest->offered_for,
                            guest->kind == DIAL_HOST_DATAGRAM ? &datagram : NULL);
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
    if (guest.kind == DIAL_BOUND_SOCKET) {
        bound_socket_open(index_of(connection), guest_state >> CHANNEL_GENERATION_SHIFT,
                          &guest.request);
        return;
    }
    *connection = (struct connection){.stage = STAGE_CONNECTING,
                                      .generation = guest_state >> CHANNEL_GENERATION_SHIFT};
    relay_open(&connection->relay, index_of(connection));
    switch (guest.kind) {
    case DIAL_ADDRESS:
        connection->relay.outer.id = dial_address(connection, &guest);
        break;
    case DIAL_SWITCHED_DATAGRAMS:
        connection->relay.outer.id = dial_switched_datagrams(connection, &guest);
        break;
    case DIAL_JOINED:
        connection->relay.outer.id = dial_joined_workload(connection, &guest);
        break;
    case DIAL_HOST_SOCKET:
        connection->relay.outer.id = dial_host_socket(connection);
        break;
    case DIAL_RESOLVER:
        connection->relay.outer.id = dial_resolver(connection);
        break;
    case DIAL_HOST_DATAGRAM:
    case DIAL_HOST_DATAGRAM_CHECK:
        end_dial(connection, send_host_datagram(connection, &guest));
        return;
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
    if (connection->relay.outer.id < 0) {
        end_dial(connection, connection->relay.outer.id);
    }
}

/* A process that was killed, or that had threads, has not closed its sockets itself. */
static bool guest_has_aborted(const struct connection *connection, uint32_t guest_state) {
    uint32_t endpoint = guest_endpoint(connection);
    if (guest_state & side_bits(endpoint, SIDE_CLOSED)) {
        return guest_state & CHANNEL_RESET;
    }
    return guest_state & (CHANNEL_RESET | CHANNEL_ABORTS_ON_CLOSE) || ring_used(endpoint) > 0;
}

static enum inner_state inner_state_of(const struct connection *connection, uint32_t guest_state,
                                       bool closed) {
    if (closed) {
        bool is_aborted = connection->is_abandoned || guest_has_aborted(connection, guest_state);
        return is_aborted ? INNER_ABORTED : INNER_CLOSED;
    }
    bool may_half_close = plan->operations >> OPERATION_NET_HALF_CLOSE & 1;
    bool has_half_closed = guest_state & side_bits(guest_endpoint(connection), SIDE_SHUT_WRITE);
    return may_half_close && has_half_closed ? INNER_HALF_CLOSED : INNER_OPEN;
}

/*
 * The state was read before the ring, so a ring that the guest has done with stays empty. Whatever
 * the peer does, the channel is the connection's until the guest has closed it.
 */
static void serve_stream(struct connection *connection, uint32_t guest_state, bool closed) {
    connection->relay.inner_state = inner_state_of(connection, guest_state, closed);
    enum relay_outcome outcome = relay_transfer(&connection->relay);
    if (!closed) {
        tell_guest_of_error(connection);
    } else if (outcome != RELAY_GOES_ON) {
        release(connection, outcome == RELAY_ENDED);
    }
}

static void serve_handed_in(struct connection *connection, uint32_t guest_state, bool closed) {
    if (closed || guest_state & CHANNEL_RESET) {
        release(connection, false);
    } else if (guest_state & CHANNEL_WANTS_EDGES && !connection->sends_edges) {
        connection->sends_edges = true;
        switch_watch_edges(connection->relay.outer.id, index_of(connection));
    }
}

/* The housekeeper finds the listener that the request is for. */
static int pass_on_request(struct connection *connection) {
    struct peer_client client = {.endpoint = guest_endpoint(connection),
                                 .generation = connection->generation};
    int error = peer_socket_take_request(connection->relay.outer.id, &client.request);
    if (error) {
        return error;
    }
    connection->relay.flushes_before_reset = client.request.target == PEER_TO_UNIX;
    connection->stage = STAGE_AWAITING_GUEST;
    struct packet packet = {.kind = PACKET_PEER_CLIENT, .size = sizeof client};
    return packet_send_to_guest(&packet, &client) ? 0 : -ENOBUFS;
}

/* A client from the host speaks no protocol of ours. */
static void answer_client(const struct connection *connection, int error) {
    if (connection->relay.outer.kind == RELAY_SOCKET_PEER) {
        peer_socket_answer(connection->relay.outer.id, error);
    }
}

/* Once the housekeeper has been asked, the channel is not reused until it has answered. */
static void admit_peer(struct connection *connection, uint32_t guest_state, bool closed) {
    int error = 0;
    if (guest_state & CHANNEL_ESTABLISHED) {
        answer_client(connection, 0);
        connection->stage = STAGE_ESTABLISHED;
    } else if (closed) {
        error = -ECONNREFUSED;
    } else if (connection->stage == STAGE_AWAITING_REQUEST) {
        error = pass_on_request(connection);
    }
    if (error && error != -EINPROGRESS) {
        answer_client(connection, error);
        release(connection, false);
    }
}

static void advance(struct connection *connection, uint32_t guest_state, bool closed) {
    if (index_of(connection) >= FIRST_INCOMING) {
        admit_peer(connection, guest_state, closed);
    } else if (closed) {
        release(connection, false);
    } else {
        continue_connecting(connection);
    }
}

static void serve(uint32_t index) {
    struct connection *connection = &connections[index];
    uint32_t endpoint = guest_endpoint(connection);
    uint32_t guest_state = atomic_load(channel_state(endpoint));
    bool closed = guest_ended || guest_state & side_bits(endpoint, SIDE_CLOSED);
    if (!connection->relay.is_open && !guest_ended && endpoint < FIRST_NET_ENDPOINT &&
        is_with_net(guest_state)) {
        start_outgoing(connection, guest_state);
    }
    if (connection->relay.is_open && connection->stage != STAGE_ESTABLISHED) {
        advance(connection, guest_state, closed);
    }
    if (is_handed_in(connection)) {
        serve_handed_in(connection, guest_state, closed);
    } else if (connection->relay.is_open && connection->stage == STAGE_ESTABLISHED) {
        serve_stream(connection, guest_state, closed);
    }
}

void connections_setup(void) {
    static const struct inner_end channels = {
        .space = channel_space,
        .publish = channel_publish,
        .finish = channel_finish,
        .pending = channel_pending,
        .consume = channel_consume,
        .serve = serve,
        .serve_later = serve_later,
    };
    /* The last two rings are the packet channel's. */
    relays_setup(&channels, FIRST_INCOMING, FIRST_INCOMING + rings_for_each_side() / 2 - 1);
}

static int accept_client(int listener, struct arrival *arrival, bool switches) {
    int index = relay_free_index();
    if (index < 0) {
        return index;
    }
    int id = switches ? socket_accept(listener, &arrival->peer)
                      : backend_accept(listener, (uint32_t)index, &arrival->peer);
    if (id < 0) {
        return id;
    }
    struct connection *connection = &connections[index];
    *connection =
        (struct connection){.is_switched = switches, .generation = connection->generation + 1};
    relay_open(&connection->relay, (uint32_t)index);
    connection->relay.outer = (struct relay_socket){.id = id, .writable = true};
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

int connection_accept_peer(uint32_t acceptor, int listener) {
    (void)acceptor;
    struct arrival arrival;
    int error = accept_client(listener, &arrival, false);
    if (!error) {
        struct connection *connection = connection_of(arrival.endpoint);
        connection->stage = STAGE_AWAITING_REQUEST;
        connection->relay.outer.kind = RELAY_SOCKET_PEER;
        serve(index_of(connection));
    }
    return error;
}

int connection_accept_host_client(int listener, const struct peer_request *name) {
    struct arrival arrival;
    bool has_room = ring_used(PACKETS_GUEST_ENDPOINT) < RING_SIZE / 2;
    int error = has_room ? accept_client(listener, &arrival, false) : -ENOBUFS;
    if (error) {
        return error;
    }
    struct connection *connection = connection_of(arrival.endpoint);
    connection->stage = STAGE_AWAITING_GUEST;
    connection->relay.outer.kind = RELAY_SOCKET_UNIX;
    connection->relay.flushes_before_reset = true;
    struct peer_client client = {
        .endpoint = arrival.endpoint,
        .generation = arrival.generation,
        .request = *name,
        .is_from_host = true,
        .user = bound_socket_identify_client(connection->relay.outer.id),
    };
    if (!packet_send_to_guest(&(struct packet){.kind = PACKET_PEER_CLIENT, .size = sizeof client},
                              &client)) {
        release(connection, false);
    }
    return 0;
}

void connection_abandon(const struct arrival *arrival) {
    struct connection *connection = connection_of(arrival->endpoint);
    connection->is_abandoned |= connection->generation == arrival->generation;
    channel_mark(arrival->endpoint, arrival->generation, side_bits(arrival->endpoint, SIDE_CLOSED));
    serve(index_of(connection));
}

void connection_handle_events(uint32_t index, uint32_t events) {
    struct connection *connection = &connections[index % MAX_CONNECTIONS];
    if (is_handed_in(connection)) {
        if (events & EPOLLIN) {
            atomic_fetch_add(&shared->switching.arrivals[index_of(connection)], 1);
        }
        endpoint_raise(guest_endpoint(connection), &net_wakeups);
        serve(index_of(connection));
    } else if (connection->relay.is_open) {
        relay_handle_events(&connection->relay, events);
    }
}

void connections_serve_guest(void) {
    BITSET_DRAIN(endpoint, &shared->watchers[WATCHER_NET].ready) {
        if (endpoint < PACKETS_GUEST_ENDPOINT) {
            serve((uint32_t)endpoint / 2);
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
    const struct site_check *site_check = connection->relay.outer.site_check;
    return egress_permits(&connection->asked, connection->protocol) &&
           (!site_check || site_check_still_holds(site_check));
}

void connections_revise(void) {
    flows_revise();
    for (struct relay *relay = NULL; (relay = relay_next(relay));) {
        struct connection *connection = &connections[relay->index];
        if (!connection->asked.port || is_still_allowed(connection)) {
            continue;
        }
        if (connection->stage == STAGE_ESTABLISHED) {
            relay->has_received_all = true;
            channel_finish(relay->index, -ECONNRESET);
            release(connection, false);
        } else {
            end_dial(connection, -ENETUNREACH);
        }
    }
}

void connections_end_guest(void) {
    guest_ended = true;
    resolver_streams_reset();
}
