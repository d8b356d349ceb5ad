#include "net/accepting.h"

#include "lib/network/backend.h"
#include "lib/network/datagrams.h"
#include "lib/network/gateway_link.h"
#include "lib/network/kernel_socket.h"
#include "lib/network/peer_sockets.h"
#include "lib/service/service.h"
#include "net/bound_sockets.h"
#include "net/connection_table.h"
#include "net/packet_channel.h"
#include "net/switch.h"

#include <errno.h>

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
void accepting_continue(struct connection *connection, uint32_t guest_state, bool closed) {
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
        connection_release(connection, false);
    }
}

/* A gateway's only listener is its link. */
static int accept_socket(int listener, uint32_t index, struct address *peer, bool switches) {
    if (plan->is_gateway) {
        return gateway_link_accept(listener, index);
    }
    return switches ? socket_accept(listener, peer) : backend_accept(listener, index, peer);
}

static int accept_client(int listener, struct arrival *arrival, bool switches) {
    int index = relay_free_index();
    if (index < 0) {
        return index;
    }
    int id = accept_socket(listener, (uint32_t)index, &arrival->peer, switches);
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
        connection_hand_in(connection);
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
        connection_serve(index_of(connection));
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
        connection_release(connection, false);
    }
    return 0;
}

void connection_abandon(const struct arrival *arrival) {
    struct connection *connection = connection_of(arrival->endpoint);
    connection->is_abandoned |= connection->generation == arrival->generation;
    channel_mark(arrival->endpoint, arrival->generation, side_bits(arrival->endpoint, SIDE_CLOSED));
    connection_serve(index_of(connection));
}
