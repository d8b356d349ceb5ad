/*
 * TCP. A relay joins a socket of the host's to a connection on the link, and holds no data itself:
 * it reads from one side only what the other can take.
 */
#include "optional/stack/carrier/carrier.h"

#include "lib/confine/fail.h"
#include "lib/network/patience.h"

#include <errno.h>
#include <lwip/priv/tcp_priv.h>

enum {
    MAX_RELAYS = 32768,
    INNER_EVENTS = MAX_RELAYS, /* added to a relay's index in the events of its inner side */
    MAX_HANDSHAKES = 128,      /* with net at once, which is within its backlog */
    RETRY_MILLIS = 100,
    MAX_OPENING_SIZE = 128,
};

enum stage {
    STAGE_FREE,
    STAGE_DIALLING,    /* The host's socket connects, and there is no inner side yet. */
    STAGE_INTRODUCING, /* Net has yet to accept a published port's client. */
    STAGE_JOINED,
};

static struct relay {
    enum stage stage;
    struct peer_socket host;
    struct stack_socket *inner;
    bool host_has_ended; /* This and the next mean that the end has been passed on. */
    bool inner_has_ended;
    struct relay *next_free;
    uint16_t dialling_port;
    size_t opening_size;
    char opening[MAX_OPENING_SIZE]; /* net's first packet */
} * relays;

static struct relay **latest_dials; /* by net's port */
static struct relay *first_free;
static uint32_t extent;
static uint32_t open_count;
static uint32_t handshakes;
static uint64_t bytes_delivered;
static bool has_full_sockets;
static struct tcp_pcb *answerer; /* listens on a port only while it is given a packet for it */

static uint32_t index_of(const struct relay *relay) {
    return (uint32_t)(relay - relays);
}

static struct relay *create_relay(void) {
    struct relay *relay = first_free;
    if (relay) {
        first_free = relay->next_free;
    } else if (extent < MAX_RELAYS) {
        relay = &relays[extent++];
    } else {
        return NULL;
    }
    *relay = (struct relay){.stage = STAGE_JOINED, .host = {.id = -1, .writable = true}};
    open_count++;
    return relay;
}

/* Unless they have been closed in order before, both sides see a reset. */
static void release(struct relay *relay) {
    peer_socket_close(&relay->host, false);
    if (relay->inner) {
        stream_reset(relay->inner);
    }
    if (latest_dials[relay->dialling_port] == relay) {
        latest_dials[relay->dialling_port] = NULL;
    }
    if (relay->stage == STAGE_INTRODUCING) {
        handshakes--;
    }
    *relay = (struct relay){.next_free = first_free};
    first_free = relay;
    open_count--;
}

static void close_in_order(struct relay *relay) {
    peer_socket_close(&relay->host, true);
    stream_consume(relay->inner, stream_unread(relay->inner)); /* or it would be a reset */
    stream_close(relay->inner);
    relay->inner = NULL;
    release(relay);
}

static void carry_inward(struct relay *relay) {
    for (size_t room;
         relay->host.readable && !relay->host_has_ended && (room = stream_room(relay->inner));) {
        struct span data = {datagram_buffer().bytes, LWIP_MIN(room, datagram_buffer().size)};
        long size = peer_socket_receive(&relay->host, data);
        if (size < 0) {
            return;
        }
        if (size == 0) {
            relay->host_has_ended = true;
            stream_finish_sending(socket_id(relay->inner));
        } else if (stream_send(relay->inner, (struct span){data.bytes, (size_t)size}) != size) {
            peer_socket_fail(&relay->host, -ENOBUFS);
            return;
        }
    }
}

/* One write for many segments costs the host less than the copy that gathers them. */
static void carry_outward(struct relay *relay) {
    const struct stream *stream = &relay->inner->stream;
    while (stream->first && relay->host.writable && !relay->host.error) {
        struct span data = {datagram_buffer().bytes, stream_peek(relay->inner, datagram_buffer())};
        size_t size = peer_socket_send(&relay->host, data);
        bytes_delivered += size;
        stream_consume(relay->inner, size);
    }
    has_full_sockets |= !relay->host.writable;
    if (!stream->first && stream->received_end && !relay->inner_has_ended) {
        relay->inner_has_ended = peer_socket_end(&relay->host, false);
    }
}

static void carry(struct relay *relay) {
    const struct stack_socket *inner = relay->inner;
    if (inner->stream.is_established) {
        if (relay->stage == STAGE_INTRODUCING) {
            handshakes--;
        }
        relay->stage = STAGE_JOINED;
        carry_outward(relay);
        carry_inward(relay);
    } else if (!inner->error) {
        return;
    }
    bool outward_is_whole = relay->inner_has_ended && (relay->host_has_ended || inner->error);
    bool inward_is_whole = relay->host_has_ended && relay->host.error == -EPIPE;
    if (outward_is_whole || inward_is_whole) {
        close_in_order(relay);
    } else if (relay->host.error || (inner->error && !inner->stream.received_end)) {
        release(relay);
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

void relays_setup(void) {
    relays = must_allocate(MAX_RELAYS, sizeof *relays);
    latest_dials = must_allocate(UINT16_MAX + 1, sizeof(struct relay *));
    answerer = tcp_listen(tcp_new_ip_type(IPADDR_TYPE_ANY));
    tcp_accept(answerer, on_handshake);
}

static void answer(struct relay *relay, const struct ip_packet *opening) {
    answerer->local_port = opening->destination.port;
    carrier_link_deliver(opening);
    answerer->local_port = 0;
    struct tcp_pcb *newest = tcp_active_pcbs;
    if (newest && newest->state == SYN_RCVD && !newest->callback_arg) {
        tcp_backlog_accepted(newest);
        relay->inner = stream_adopt(newest);
    }
    if (!relay->inner) {
        release(relay);
        return;
    }
    relay->stage = STAGE_JOINED;
    socket_watch(relay->inner,
                 (struct event_tag){NET_EVENT_CONNECTION, INNER_EVENTS + index_of(relay)});
}

static void refuse(const struct ip_packet *opening, int error) {
    packet_send_failure(IP_PROTO_TCP, &opening->source, &opening->destination,
                        error == -EAFNOSUPPORT ? ENETUNREACH : -error);
}

static void continue_dialling(struct relay *relay) {
    struct ip_packet opening;
    packet_parse((struct span){relay->opening, relay->opening_size}, &opening);
    int error = proxy_backend.connect(relay->host.id, &opening.destination);
    if (error == 0) {
        answer(relay, &opening);
    } else if (error != -EINPROGRESS) {
        refuse(&opening, error);
        release(relay);
    }
}

static bool is_repeat(const struct ip_packet *opening) {
    const struct relay *latest = latest_dials[opening->source.port];
    struct ip_packet earlier;
    return latest &&
           packet_parse((struct span){(char *)latest->opening, latest->opening_size}, &earlier) &&
           ((struct tcp_hdr *)earlier.transport.bytes)->seqno ==
               ((struct tcp_hdr *)opening->transport.bytes)->seqno;
}

void relay_dial(const struct ip_packet *opening) {
    if (opening->whole.size > MAX_OPENING_SIZE || is_repeat(opening)) {
        return;
    }
    struct relay *relay = create_relay();
    if (!relay) {
        refuse(opening, -ENOBUFS);
        return;
    }
    relay->host.id = proxy_backend.open_stream(&opening->destination, index_of(relay));
    if (relay->host.id < 0) {
        refuse(opening, relay->host.id);
        release(relay);
        return;
    }
    relay->stage = STAGE_DIALLING;
    relay->dialling_port = opening->source.port;
    relay->opening_size = opening->whole.size;
    memcpy(relay->opening, opening->whole.bytes, opening->whole.size);
    latest_dials[relay->dialling_port] = relay;
    continue_dialling(relay);
}

/* ---- Clients of published ports ---- */

/* Net goes by the port alone. A new address each time keeps apart clients that share theirs. */
static struct address next_place(uint32_t port_index, bool v4) {
    static uint32_t count;
    count++;
    struct address place = v4 ? address_v4(10, 0, 0, 0) : (struct address){.bytes = {0xfd}};
    memcpy(place.bytes + V4_OFFSET + 1, &count, 3);
    return address_at_port(place, (uint16_t)(FIRST_CARRIED_PORT + port_index));
}

static void introduce(struct relay *relay, const struct address *client, uint32_t port_index) {
    struct address place = next_place(port_index, address_is_v4(client));
    int id = stream_open(&place, INNER_EVENTS + index_of(relay));
    if (id < 0) {
        release(relay);
        return;
    }
    relay->inner = socket_at(id);
    relay->inner->stream.pcb->local_ip = lwip_address(client);
    relay->inner->stream.pcb->local_port = client->port;
    relay->stage = STAGE_INTRODUCING;
    handshakes++;
    if (stream_connect(id, &place) != -EINPROGRESS) {
        release(relay);
    }
}

int relays_accept(uint32_t port_index, int listener) {
    for (int turn = 0; turn < MAX_HANDSHAKES; turn++) {
        struct relay *relay = handshakes < MAX_HANDSHAKES ? create_relay() : NULL;
        if (!relay) {
            return RETRY_MILLIS;
        }
        struct address client;
        int host = proxy_backend.accept(listener, index_of(relay), &client);
        if (host >= 0) {
            relay->host.id = host;
            introduce(relay, &client, port_index);
            continue;
        }
        release(relay);
        if (host != -ECONNABORTED) {
            return host == -EAGAIN ? -1 : RETRY_MILLIS;
        }
    }
    return 0;
}

void relay_handle_events(uint32_t index, uint32_t events) {
    struct relay *relay = &relays[index % MAX_RELAYS];
    if (index < INNER_EVENTS) {
        peer_socket_note_events(&relay->host, events);
        /* Until its end has been read, reading finds a failure in its place in the stream. */
        if (events & EPOLLERR && relay->host_has_ended) {
            peer_socket_fail(&relay->host, -EPIPE);
        }
    }
    if (relay->stage == STAGE_DIALLING) {
        continue_dialling(relay);
    } else if (relay->stage != STAGE_FREE) {
        carry(relay);
    }
}

/* Net cannot tell a slow peer from one that has stopped unless each little progress shows. */
int relays_retry_full(void) {
    if (has_full_sockets && drain_retry_is_due()) {
        has_full_sockets = false;
        for (struct relay *relay = relays; relay < relays + extent; relay++) {
            if (relay->stage == STAGE_JOINED && !relay->host.writable) {
                relay->host.writable = true;
                carry(relay);
            }
        }
    }
    return has_full_sockets ? DRAIN_RETRY_MILLIS : -1;
}

void relays_end_link(void) {
    for (struct relay *relay = relays; relay < relays + extent; relay++) {
        if (relay->stage == STAGE_JOINED && relay->inner->stream.received_end) {
            carry(relay);
        } else if (relay->stage != STAGE_FREE) {
            release(relay);
        }
    }
}

uint32_t relays_open(void) {
    return open_count;
}

uint64_t relays_bytes_delivered(void) {
    return bytes_delivered;
}
