/* The guest's end of the wire: see ipc/wire.h. */
#include "net/sockets.h"

#include "ipc/wire.h"

/* The keeper has other work, so under a flood it comes back for the rest. */
enum {
    PACKETS_PER_TURN = 256
};

static void deliver(const struct packet *packet) {
    struct knock knock;
    if (packet->kind == PACKET_KNOCK &&
        ring_copy_out(WIRE_GUEST_ENDPOINT, sizeof *packet, &knock, sizeof knock)) {
        door_admit(&knock);
    }
}

void wire_deliver(void) {
    struct packet packet;
    for (int turn = 0; ring_copy_out(WIRE_GUEST_ENDPOINT, 0, &packet, sizeof packet); turn++) {
        if (turn == PACKETS_PER_TURN) {
            ipc_wake_keeper();
            return;
        }
        deliver(&packet);
        ring_consume(WIRE_GUEST_ENDPOINT, sizeof packet + packet.size, &current_thread()->wakeups);
    }
}
