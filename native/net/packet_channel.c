#include "net/packet_channel.h"

#include "lib/network/backend.h"
#include "lib/network/datagrams.h"
#include "lib/network/resolver.h"

enum {
    PACKETS_PER_TURN = 256
};

struct wakeups net_wakeups;

static bool housekeeper_has_news;

void packet_channel_setup(void) {
    atomic_store(&endpoint_at(PACKETS_NET_ENDPOINT)->watchers[0], WATCHER_NET);
}

bool packet_send_to_guest(const struct packet *packet, const void *payload) {
    bool fits = ring_copy_in(PACKETS_GUEST_ENDPOINT, 0, packet, sizeof *packet) &&
                ring_copy_in(PACKETS_GUEST_ENDPOINT, sizeof *packet, payload, packet->size);
    if (fits) {
        ring_publish(PACKETS_GUEST_ENDPOINT, sizeof *packet + packet->size, &net_wakeups);
    }
    housekeeper_alert();
    return fits;
}

/* Copies the next packet out, so what is checked is what is used. Nonsense empties the ring. */
static bool take_packet(struct packet *guest) {
    if (ring_used(PACKETS_NET_ENDPOINT) == 0) {
        return false;
    }
    bool is_whole = ring_copy_out(PACKETS_NET_ENDPOINT, 0, guest, sizeof *guest);
    __asm__ volatile("" : "+m"(*guest));
    is_whole =
        is_whole && guest->size <= datagram_buffer().size &&
        ring_copy_out(PACKETS_NET_ENDPOINT, sizeof *guest, datagram_buffer().bytes, guest->size);
    ring_consume(PACKETS_NET_ENDPOINT,
                 is_whole ? sizeof *guest + guest->size : ring_used(PACKETS_NET_ENDPOINT),
                 &net_wakeups);
    return is_whole;
}

int packet_channel_serve(void) {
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

void housekeeper_alert(void) {
    housekeeper_has_news = true;
}

void housekeeper_wake_if_alerted(void) {
    if (housekeeper_has_news) {
        housekeeper_has_news = false;
        ipc_wake_housekeeper();
    }
}
