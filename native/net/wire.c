/* Net's end of the wire: see ipc/wire.h. */
#include "net/net.h"

enum {
    PACKETS_PER_TURN = 256
};

static bool housekeeper_has_news;

void wire_setup(void) {
    atomic_store(&endpoint_at(WIRE_NET_ENDPOINT)->watchers[0], WATCHER_NET);
}

bool packet_send_to_guest(const struct packet *packet, const void *payload) {
    bool fits = ring_copy_in(WIRE_GUEST_ENDPOINT, 0, packet, sizeof *packet) &&
                ring_copy_in(WIRE_GUEST_ENDPOINT, sizeof *packet, payload, packet->size);
    if (fits) {
        ring_publish(WIRE_GUEST_ENDPOINT, sizeof *packet + packet->size, &net_wakeups);
    }
    wire_alert_housekeeper();
    return fits;
}

/* Copies the next packet out, so what is checked is what is used. Nonsense empties the ring. */
static bool take_packet(struct packet *guest) {
    if (ring_used(WIRE_NET_ENDPOINT) == 0) {
        return false;
    }
    bool is_whole = ring_copy_out(WIRE_NET_ENDPOINT, 0, guest, sizeof *guest);
    __asm__ volatile("" : "+m"(*guest));
    is_whole =
        is_whole && guest->size <= datagram_buffer().size &&
        ring_copy_out(WIRE_NET_ENDPOINT, sizeof *guest, datagram_buffer().bytes, guest->size);
    ring_consume(WIRE_NET_ENDPOINT,
                 is_whole ? sizeof *guest + guest->size : ring_used(WIRE_NET_ENDPOINT),
                 &net_wakeups);
    return is_whole;
}

int wire_serve(void) {
    for (int turn = 0; turn < PACKETS_PER_TURN; turn++) {
        struct packet guest;
        if (!take_packet(&guest)) {
            return -1;
        }
        struct span payload = {datagram_buffer().bytes, guest.size};
        if (guest.kind == PACKET_DATAGRAM && !datagram_port_reply(&guest, payload)) {
            flow_send(&guest, payload);
        } else if (guest.kind == PACKET_QUERY) {
            resolver_handle_query(&guest, payload);
        } else if (guest.kind == PACKET_CLOSED) {
            flows_close(guest.port);
        }
    }
    return 0;
}

void wire_alert_housekeeper(void) {
    housekeeper_has_news = true;
}

void wire_wake_guest(void) {
    if (housekeeper_has_news) {
        housekeeper_has_news = false;
        ipc_wake_housekeeper();
    }
}
