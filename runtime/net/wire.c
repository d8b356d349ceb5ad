/* The guest's end of the wire: see ipc/wire.h. */
#include "net/sockets.h"

#include "ipc/wire.h"

/* The housekeeper has other work, so under a flood it comes back for the rest. */
enum {
    PACKETS_PER_TURN = 256
};

long wire_send_to_net(const struct packet *packet, struct transfer *payload) {
    if (!end_has_space(WIRE_GUEST_ENDPOINT, RING_SIZE, sizeof *packet + packet->size)) {
        return -EAGAIN;
    }
    ring_copy_in(WIRE_NET_ENDPOINT, 0, packet, sizeof *packet);
    if (ring_fill(WIRE_NET_ENDPOINT, RING_SIZE, sizeof *packet, payload) != packet->size) {
        return -EFAULT;
    }
    ring_publish(WIRE_NET_ENDPOINT, sizeof *packet + packet->size, &current_thread()->wakeups);
    return 0;
}

static void deliver(const struct packet *packet) {
    /* The payload may wrap around the ring's end. */
    struct span front = ring_readable(WIRE_GUEST_ENDPOINT, sizeof *packet);
    struct span back = ring_readable(WIRE_GUEST_ENDPOINT, (uint32_t)(sizeof *packet + front.size));
    struct segment rest = {(guest_ptr)back.bytes, back.size};
    struct transfer payload = {
        .current = {(guest_ptr)front.bytes, front.size}, .next = &rest, .left = packet->size};
    struct knock knock;
    if (packet->kind != PACKET_KNOCK) {
        udp_deliver(packet, &payload);
    } else if (transfer_load(&payload, &knock, sizeof knock) == 0) {
        door_admit(&knock);
    }
}

void wire_deliver(void) {
    listeners_share_arrivals();
    struct packet packet;
    for (int turn = 0; ring_copy_out(WIRE_GUEST_ENDPOINT, 0, &packet, sizeof packet); turn++) {
        if (turn == PACKETS_PER_TURN) {
            ipc_wake_housekeeper();
            return;
        }
        deliver(&packet);
        ring_consume(WIRE_GUEST_ENDPOINT, sizeof packet + packet.size, &current_thread()->wakeups);
    }
}
