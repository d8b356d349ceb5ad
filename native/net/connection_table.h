/*
 * What connections.c shares with dialling.c and accepting.c, which take a connection as far as
 * STAGE_ESTABLISHED.
 *
 * Each connection has one channel: the even endpoint is the guest's, the odd one net's. The guest
 * supplies the channel of an outgoing connection, and net that of an incoming one. All that net
 * relies on is in the private table here. The channel only says what the guest wants.
 */
#pragma once

#include "ipc/packet_channel.h"
#include "ipc/shared.h"
#include "lib/network/relay.h"
#include "lib/plan/plan.h"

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

struct connection {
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
};

extern struct connection connections[MAX_CONNECTIONS];

static inline uint32_t index_of(const struct connection *connection) {
    return (uint32_t)(connection - connections);
}

static inline uint32_t guest_endpoint(const struct connection *connection) {
    return 2 * index_of(connection);
}

static inline uint32_t own_endpoint(const struct connection *connection) {
    return peer_of(guest_endpoint(connection));
}

static inline struct connection *connection_of(uint32_t endpoint) {
    return &connections[endpoint / 2 % MAX_CONNECTIONS];
}

/* Marks net's side of the channel, and the channel as a whole. */
void connection_tell_guest(const struct connection *connection, uint32_t side, uint32_t channel);

/* Under `mode: switch`, sends the guest the connection's socket. */
void connection_hand_in(const struct connection *connection);

/* Unless it is `in_order`, the peer sees a reset. */
void connection_release(struct connection *connection, bool in_order);

/* Takes the connection a step further, whatever its stage. */
void connection_serve(uint32_t index);
