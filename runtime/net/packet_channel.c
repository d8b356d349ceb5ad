/* The guest's end of the packet channel: see ipc/packet_channel.h. */
#include "net/sockets.h"

#include "ipc/packet_channel.h"

/* The housekeeper has other work, so under a flood it comes back for the rest. */
enum {
    PACKETS_PER_TURN = 256
};

long packet_send_to_net(const struct packet *packet, struct transfer *payload) {
    if (!end_has_space(PACKETS_GUEST_ENDPOINT, RING_SIZE, sizeof *packet + packet->size)) {
        return -EAGAIN;
    }
    ring_copy_in(PACKETS_NET_ENDPOINT, 0, packet, sizeof *packet);
    if (ring_fill(PACKETS_NET_ENDPOINT, RING_SIZE, sizeof *packet, payload) != packet->size) {
        return -EFAULT;
    }
    ring_publish(PACKETS_NET_ENDPOINT, sizeof *packet + packet->size, &current_thread()->wakeups);
    return 0;
}

static void deliver(const struct packet *packet) {
    /* The payload may wrap around the ring's end. */
    struct span front = ring_readable(PACKETS_GUEST_ENDPOINT, sizeof *packet);
    struct span back =
        ring_readable(PACKETS_GUEST_ENDPOINT, (uint32_t)(sizeof *packet + front.size));
    struct segment rest = {(guest_ptr)back.bytes, back.size};
    struct transfer payload = {
        .current = {(guest_ptr)front.bytes, front.size}, .next = &rest, .left = packet->size};
    struct peer_client client;
    if (packet->kind != PACKET_PEER_CLIENT) {
        udp_deliver(packet, &payload);
    } else if (transfer_load(&payload, &client, sizeof client) == 0) {
        peer_client_admit(&client);
    }
}

void packets_deliver(void) {
    listeners_share_arrivals();
    struct packet packet;
    for (int turn = 0; ring_copy_out(PACKETS_GUEST_ENDPOINT, 0, &packet, sizeof packet); turn++) {
        if (turn == PACKETS_PER_TURN) {
            ipc_wake_housekeeper();
            return;
        }
        deliver(&packet);
        ring_consume(PACKETS_GUEST_ENDPOINT, sizeof packet + packet.size,
                     &current_thread()->wakeups);
    }
}
