#include "net/dialling.h"

#include "lib/network/backend.h"
#include "lib/network/datagrams.h"
#include "lib/network/egress.h"
#include "lib/network/kernel_socket.h"
#include "lib/network/outgoing.h"
#include "lib/network/peer_sockets.h"
#include "lib/network/resolver_streams.h"
#include "lib/service/service.h"
#include "net/bound_sockets.h"
#include "net/host_sockets.h"
#include "net/opened_ports.h"
#include "net/switch.h"

#include <errno.h>

void dialling_end(struct connection *connection, int error) {
    shared->dials[index_of(connection)].error = -error;
    connection_release(connection, false);
}

static void establish(struct connection *connection) {
    connection->stage = STAGE_ESTABLISHED;
    connection->relay.outer.writable = true;
    if (connection->is_switched) {
        connection_hand_in(connection);
    }
    connection_tell_guest(connection, 0,
                          CHANNEL_ESTABLISHED | (connection->is_switched ? CHANNEL_SWITCHED : 0));
}

static int try_connecting(struct connection *connection) {
    if (connection->is_switched) {
        return switch_connect(connection->relay.outer.id, &connection->peer, index_of(connection));
    }
    return outgoing_continue(&connection->relay, &connection->peer);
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

void dialling_continue(struct connection *connection) {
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
        dialling_end(connection, error);
    }
}

/* Returns 0 or -errno. */
static int dial_address(struct connection *connection, const struct dial *guest) {
    connection->asked = guest->peer;
    connection->peer = guest->peer;
    if (!egress_route(&guest->caller, &connection->peer, PROTOCOL_TCP)) {
        return -ENETUNREACH;
    }
    if (switch_is_on() && outgoing_is_direct(&guest->peer)) {
        connection->is_switched = true;
        return relay_adopt(&connection->relay, socket_open(&connection->peer, SOCK_STREAM));
    }
    return outgoing_open(&connection->relay, &guest->peer, &connection->peer, &guest->caller);
}

/* Each of these returns the connection's identifier or -errno. */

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
    struct span datagram = ring_readable(own_endpoint(connection), 0);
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

void dialling_start(struct connection *connection, uint32_t guest_state) {
    struct dial guest = read_dial(connection);
    if (guest.kind == DIAL_BOUND_SOCKET) {
        bound_socket_open(index_of(connection), guest_state >> CHANNEL_GENERATION_SHIFT,
                          &guest.request);
        return;
    }
    *connection = (struct connection){.stage = STAGE_CONNECTING,
                                      .generation = guest_state >> CHANNEL_GENERATION_SHIFT};
    relay_open(&connection->relay, index_of(connection));
    int error;
    switch (guest.kind) {
    case DIAL_ADDRESS:
        error = dial_address(connection, &guest);
        break;
    case DIAL_SWITCHED_DATAGRAMS:
        error = relay_adopt(&connection->relay, dial_switched_datagrams(connection, &guest));
        break;
    case DIAL_JOINED:
        error = relay_adopt(&connection->relay, dial_joined_workload(connection, &guest));
        break;
    case DIAL_HOST_SOCKET:
        error = relay_adopt(&connection->relay, dial_host_socket(connection));
        break;
    case DIAL_RESOLVER:
        error = relay_adopt(&connection->relay, dial_resolver(connection));
        break;
    case DIAL_HOST_DATAGRAM:
    case DIAL_HOST_DATAGRAM_CHECK:
        dialling_end(connection, send_host_datagram(connection, &guest));
        return;
    case DIAL_OPEN_PORT:
        dialling_end(connection, opened_ports_open(PROTOCOL_TCP, &guest.peer));
        return;
    case DIAL_OPEN_DATAGRAMS:
        dialling_end(connection, opened_ports_open(PROTOCOL_UDP, &guest.peer));
        return;
    default:
        dialling_end(connection, check_datagram_route(&guest));
        return;
    }
    if (error) {
        dialling_end(connection, error);
    }
}
