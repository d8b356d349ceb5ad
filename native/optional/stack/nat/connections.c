#include "optional/stack/nat/connections.h"

#include "lib/confine/fail.h"
#include "lib/network/backend.h"
#include "lib/network/drain.h"
#include "lib/network/relay.h"

#include <errno.h>
#include <lwip/priv/tcp_priv.h>

enum {
    MAX_HANDSHAKES = 128, /* with net at once, which is within its backlog */
    MAX_OPENING_SIZE = 128,
};

enum stage {
    STAGE_DIALLING,    /* The host's socket connects, and there is no inner end yet. */
    STAGE_INTRODUCING, /* Net has yet to accept a published port's client. */
    STAGE_JOINED,
};

static struct connection {
    struct relay relay;
    enum stage stage;
    struct stack_socket *inner;
    uint16_t dialling_port;
    size_t opening_size;
    char opening[MAX_OPENING_SIZE]; /* net's first packet */
} * connections;

static struct connection **latest_dials; /* by net's port */
static uint32_t handshakes;
static bool has_full_sockets;
static struct tcp_pcb *answerer; /* listens on a port only while it is given a packet for it */

static struct connection *open_connection(void) {
    int index = relay_free_index();
    if (index < 0) {
        return NULL;
    }
    connections[index] = (struct connection){.stage = STAGE_DIALLING};
    relay_open(&connections[index].relay, (uint32_t)index);
    connections[index].relay.outer.writable = true;
    return &connections[index];
}

static void release(struct connection *connection, bool in_order) {
    relay_close(&connection->relay, in_order);
    if (in_order) {
        stream_consume(connection->inner, stream_unread(connection->inner)); /* or it resets */
        stream_close(connection->inner);
    } else if (connection->inner) {
        stream_reset(connection->inner);
    }
    if (latest_dials[connection->dialling_port] == connection) {
        latest_dials[connection->dialling_port] = NULL;
    }
    if (connection->stage == STAGE_INTRODUCING) {
        handshakes--;
    }
}

static void adopt_inner(struct connection *connection, struct stack_socket *inner) {
    connection->inner = inner;
    socket_watch(inner, (struct event_tag){NET_EVENT_INNER, connection->relay.index});
}

/* ---- A connection of lwIP's as a relay's inner end ---- */

/* Nothing is held here, so no more is read from the peer than lwIP will take. */
static struct span inner_space(uint32_t index) {
    size_t room = stream_room(connections[index].inner);
    return (struct span){datagram_buffer().bytes, LWIP_MIN(room, datagram_buffer().size)};
}

static void inner_publish(uint32_t index, size_t size) {
    struct connection *connection = &connections[index];
    if (stream_send(connection->inner, (struct span){datagram_buffer().bytes, size}) !=
        (long)size) {
        connection->relay.outer.error = -ENOBUFS;
        connection->relay.has_received_all = true; /* Nothing may follow the gap. */
    }
}

static void inner_finish(uint32_t index, int error) {
    if (!error) {
        stream_finish_sending(socket_id(connections[index].inner));
    }
}

/* One write for many segments costs the host less than the copy that gathers them. */
static struct span inner_pending(uint32_t index) {
    size_t size = stream_peek(connections[index].inner, datagram_buffer());
    return (struct span){datagram_buffer().bytes, size};
}

static void inner_consume(uint32_t index, size_t size) {
    stream_consume(connections[index].inner, size);
}

static void serve_later(uint32_t index) {
    socket_raise(connections[index].inner, EPOLLIN);
}

static enum inner_state state_of(const struct stack_socket *inner) {
    if (inner->stream.received_end) {
        return inner->error ? INNER_CLOSED : INNER_HALF_CLOSED;
    }
    return inner->error ? INNER_ABORTED : INNER_OPEN;
}

static void transfer(struct connection *connection) {
    if (connection->stage == STAGE_INTRODUCING) {
        handshakes--;
        connection->stage = STAGE_JOINED;
    }
    connection->relay.inner_state = state_of(connection->inner);
    enum relay_outcome outcome = relay_transfer(&connection->relay);
    has_full_sockets |= !connection->relay.outer.writable;
    if (outcome != RELAY_GOES_ON) {
        release(connection, outcome == RELAY_ENDED);
    }
}

/* ---- Connections from net ---- */

static err_t on_handshake(void *inner, struct tcp_pcb *pcb, err_t error) {
    if (!inner || !pcb || error != ERR_OK) {
        return ERR_MEM;
    }
    stream_establish(inner);
    return ERR_OK;
}

static void answer(struct connection *connection, const struct ip_packet *opening) {
    answerer->local_port = opening->destination.port;
    nat_link_deliver(opening);
    answerer->local_port = 0;
    struct stack_socket *inner = NULL;
    struct tcp_pcb *newest = tcp_active_pcbs;
    if (newest && newest->state == SYN_RCVD && !newest->callback_arg) {
        tcp_backlog_accepted(newest);
        inner = stream_adopt(newest);
    }
    if (inner) {
        connection->stage = STAGE_JOINED;
        adopt_inner(connection, inner);
    } else {
        release(connection, false);
    }
}

static void refuse(const struct ip_packet *opening, int error) {
    packet_send_failure(IP_PROTO_TCP, &opening->source, &opening->destination, -error);
}

static void continue_dialling(struct connection *connection) {
    struct ip_packet opening;
    packet_parse((struct span){connection->opening, connection->opening_size}, &opening);
    int error = backend_connect(connection->relay.outer.id, &opening.destination);
    if (error == 0) {
        answer(connection, &opening);
    } else if (error != -EINPROGRESS) {
        refuse(&opening, error);
        release(connection, false);
    }
}

static bool is_repeat(const struct ip_packet *opening) {
    const struct connection *latest = latest_dials[opening->source.port];
    struct ip_packet earlier;
    return latest &&
           packet_parse((struct span){(char *)latest->opening, latest->opening_size}, &earlier) &&
           ((struct tcp_hdr *)earlier.transport.bytes)->seqno ==
               ((struct tcp_hdr *)opening->transport.bytes)->seqno;
}

void connection_dial(const struct ip_packet *opening) {
    if (opening->whole.size > MAX_OPENING_SIZE || is_repeat(opening)) {
        return;
    }
    struct connection *connection = open_connection();
    if (!connection) {
        refuse(opening, -ENOBUFS);
        return;
    }
    connection->relay.outer.id =
        backend_open_stream(&opening->destination, NET_EVENT_CONNECTION, connection->relay.index);
    if (connection->relay.outer.id < 0) {
        refuse(opening, connection->relay.outer.id);
        release(connection, false);
        return;
    }
    connection->dialling_port = opening->source.port;
    connection->opening_size = opening->whole.size;
    memcpy(connection->opening, opening->whole.bytes, opening->whole.size);
    latest_dials[connection->dialling_port] = connection;
    continue_dialling(connection);
}

/* ---- Clients of published ports ---- */

/* Net goes by the port alone. A new address each time keeps apart clients that share theirs. */
static struct address next_target(uint32_t port_index, bool v4) {
    static uint32_t count;
    count++;
    struct address target = v4 ? address_v4(10, 0, 0, 0) : (struct address){.bytes = {0xfd}};
    memcpy(target.bytes + V4_OFFSET + 1, &count, 3);
    return address_at_port(target, (uint16_t)(FIRST_NAT_PORT + port_index));
}

static void introduce(struct connection *connection, const struct address *client,
                      uint32_t port_index) {
    struct address target = next_target(port_index, address_is_v4(client));
    int id = stream_open(&target, NET_EVENT_CONNECTION, connection->relay.index);
    if (id < 0) {
        release(connection, false);
        return;
    }
    adopt_inner(connection, socket_at(id));
    connection->inner->stream.pcb->local_ip = lwip_address(client);
    connection->inner->stream.pcb->local_port = client->port;
    connection->stage = STAGE_INTRODUCING;
    handshakes++;
    if (stream_connect(id, &target) != -EINPROGRESS) {
        release(connection, false);
    }
}

int connection_accept(uint32_t port_index, int listener) {
    struct connection *connection = handshakes < MAX_HANDSHAKES ? open_connection() : NULL;
    if (!connection) {
        return -EMFILE;
    }
    struct address client;
    int id = backend_accept(listener, connection->relay.index, &client);
    if (id < 0) {
        release(connection, false);
        return id;
    }
    connection->relay.outer.id = id;
    introduce(connection, &client, port_index);
    return 0;
}

/* ---- Events ---- */

static void serve(uint32_t index) {
    struct connection *connection = &connections[index];
    if (connection->stage == STAGE_DIALLING) {
        continue_dialling(connection);
    } else if (connection->inner->stream.is_established || connection->inner->error) {
        transfer(connection);
    }
}

void connections_setup(void) {
    static const struct inner_end streams = {
        .space = inner_space,
        .publish = inner_publish,
        .finish = inner_finish,
        .pending = inner_pending,
        .consume = inner_consume,
        .serve = serve,
        .serve_later = serve_later,
    };
    relays_setup(&streams, 0, MAX_RELAYS);
    connections = must_allocate(MAX_RELAYS, sizeof *connections);
    latest_dials = must_allocate(UINT16_MAX + 1, sizeof(struct connection *));
    answerer = tcp_listen(tcp_new_ip_type(IPADDR_TYPE_ANY));
    tcp_accept(answerer, on_handshake);
}

void connection_handle_event(struct event_tag tag, uint32_t events) {
    struct relay *relay = &connections[tag.index % MAX_RELAYS].relay;
    if (relay->is_open) {
        relay_handle_events(relay, tag.source == NET_EVENT_CONNECTION ? events : 0);
    }
}

/* Net cannot tell a slow peer from one that has stopped unless each little progress shows. */
int connections_retry_full(void) {
    if (has_full_sockets && drain_retry_is_due()) {
        has_full_sockets = false;
        relays_retry();
    }
    return has_full_sockets ? DRAIN_RETRY_MILLIS : -1;
}

void connections_end_link(void) {
    for (struct relay *relay = NULL; (relay = relay_next(relay));) {
        struct connection *connection = &connections[relay->index];
        if (connection->stage == STAGE_JOINED && connection->inner->stream.received_end) {
            transfer(connection);
        } else {
            release(connection, false);
        }
    }
}
