/*
 * The packet channel carries packets between net and the guest as a whole. Net does not
 * know the guest's sockets, so the housekeeper takes each packet that arrives to the right one.
 * Guests write under the tables' lock.
 */
#pragma once

#include "ipc/channel.h"

enum {
    PACKETS_GUEST_ENDPOINT = MAX_ENDPOINTS - 2,
    PACKETS_NET_ENDPOINT = MAX_ENDPOINTS - 1,
    LARGEST_PAYLOAD = 65527, /* of UDP over IPv6 */
    LARGEST_UNIX_DATAGRAM = 212960,
};

enum packet_kind {
    PACKET_DATAGRAM,    /* either way, between the guest's port and the remote address */
    PACKET_FROM_CLIENT, /* from net: a datagram for a published port */
    PACKET_ERROR,       /* from net: an earlier datagram did not get through */
    PACKET_PEER_CLIENT, /* from net: the payload is a struct peer_client */
    PACKET_QUERY,       /* from the guest: a datagram for the resolver */
    PACKET_CLOSED,      /* from the guest: it has given the port up */
};

/* Its payload follows. */
struct packet {
    uint32_t kind;
    uint32_t size;
    int32_t error;
    uint16_t port;
    struct address remote;
    struct request_header caller; /* from the guest, for messages */
};

/*
 * A client of the peer socket, or of a socket that is bound on the host. The housekeeper
 * establishes its channel, or closes the guest's side.
 */
struct peer_client {
    uint32_t endpoint;
    uint32_t generation;
    struct peer_request request;
    uint32_t is_from_host;
    struct identity user; /* of one from the host */
};
