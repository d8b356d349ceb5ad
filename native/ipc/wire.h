/*
 * The wire: one channel that carries packets between net and the guest as a whole. Net does not
 * know the guest's sockets, so the keeper takes each packet that arrives to the right one. Guests
 * write under the tables' lock.
 */
#pragma once

#include "ipc/channel.h"

enum {
    WIRE_GUEST_ENDPOINT = MAX_ENDPOINTS - 2,
    WIRE_NET_ENDPOINT = MAX_ENDPOINTS - 1,
    LARGEST_PAYLOAD = 65527, /* of UDP over IPv6 */
};

enum packet_kind {
    PACKET_KNOCK, /* from net: the payload is a struct knock */
};

/* Its payload follows. */
struct packet {
    uint32_t kind;
    uint32_t size;
};

/* A client of the door. The keeper establishes its channel, or closes the guest's side. */
struct knock {
    uint32_t endpoint;
    uint32_t generation;
    struct door_request request;
};

static inline bool wire_has_room(uint32_t receiver, size_t payload_size) {
    return ring_used(receiver) + sizeof(struct packet) + payload_size <= RING_SIZE;
}

/* Returns false, and sends nothing, if it does not fit. */
static inline bool wire_send(uint32_t receiver, const struct packet *packet, const void *payload,
                             struct wakeups *wakeups) {
    bool fits = ring_copy_in(receiver, 0, packet, sizeof *packet) &&
                ring_copy_in(receiver, sizeof *packet, payload, packet->size);
    if (fits) {
        ring_publish(receiver, sizeof *packet + packet->size, wakeups);
    }
    return fits;
}
