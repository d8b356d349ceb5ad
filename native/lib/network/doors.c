/* Dialling another sandbox's door, and answering at one's own: see ipc/door.h. */
#include "lib/network/network.h"

#include "lib/network/root.h"

#include <errno.h>
#include <stdio.h>

void door_answer(int connection, int error) {
    char answer = (char)-error;
    backend_send(connection, (struct span){&answer, 1}); /* The buffer is empty, so it fits. */
}

static int dial(const char *name, struct door_request request, uint32_t index) {
    char path[sizeof DOORS_DIRECTORY + DOOR_NAME_SIZE];
    (void)snprintf(path, sizeof path, "%s/%s", doors_directory, name);
    int connection = backend_connect_local(path, index);
    if (connection < 0) {
        /* The other sandbox is yet to start, or has more clients than it can queue. */
        return connection == -ENOENT || connection == -EAGAIN ? -ECONNREFUSED : connection;
    }
    request.version = DOOR_VERSION;
    if (backend_send(connection, (struct span){(char *)&request, sizeof request}) < 0) {
        backend_close(connection);
        return -ECONNREFUSED;
    }
    return connection;
}

int door_dial_peer(const struct plan_peer *peer, uint16_t port, uint32_t index) {
    const struct plan_peer *own = egress_peer_named(plan->door.name);
    if (!own) {
        return -ECONNREFUSED;
    }
    struct door_request request = {.target = DOOR_FROM_PEER,
                                   .address = address_at_port(own->address, port)};
    return dial(peer->name, request, index);
}

int door_dial_joined(struct door_request request, uint32_t index) {
    bool stays_local = request.target == DOOR_TO_ADDRESS || request.target == DOOR_TO_UNIX;
    return stays_local ? dial(plan->door.name, request, index) : -ECONNREFUSED;
}

int door_take_answer(int connection) {
    uint8_t answer;
    long size = backend_receive(connection, (struct span){(char *)&answer, 1});
    if (size == -EAGAIN) {
        return -EINPROGRESS;
    }
    return size == 1 && answer == 0 ? 0 : -ECONNREFUSED;
}
