/* Net's end of the wire: see ipc/wire.h. */
#include "services/net/net.h"

static bool keeper_has_news;

bool wire_send_to_guest(const struct packet *packet, const void *payload) {
    keeper_has_news = true;
    return wire_send(WIRE_GUEST_ENDPOINT, packet, payload, &net_wakeups);
}

void wire_wake_guest(void) {
    if (keeper_has_news) {
        keeper_has_news = false;
        ipc_wake_keeper();
    }
}
