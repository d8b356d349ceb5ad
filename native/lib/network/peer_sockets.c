#include "lib/network/peer_sockets.h"

#include "lib/network/backend.h"
#include "lib/network/egress.h"
#include "lib/network/root.h"
#include "lib/service/service.h"

#include <errno.h>
#include <stdio.h>

void peer_socket_answer(int connection, int error) {
    char answer = (char)-error;
    backend_send(connection, (struct span){&answer, 1}); /* The buffer is empty, so it fits. */
}

int peer_socket_send_request(struct relay *relay, int connection, struct peer_request request) {
    request.version = PEER_SOCKET_VERSION;
    if (backend_send(connection, (struct span){(char *)&request, sizeof request}) < 0) {
        backend_close(connection);
        return -ECONNREFUSED;
    }
    relay->outer.kind = RELAY_SOCKET_PEER;
    return connection;
}

static int dial(struct relay *relay, const char *name, struct peer_request request) {
    char path[sizeof PEERS_DIRECTORY + WORKLOAD_NAME_SIZE];
    (void)snprintf(path, sizeof path, "%s/%s", peers_directory, name);
    int connection = backend_connect_local(path, relay->index);
    if (connection < 0) {
        /* The other sandbox is yet to start, or has more clients than it can queue. */
        return connection == -ENOENT || connection == -EAGAIN ? -ECONNREFUSED : connection;
    }
    return peer_socket_send_request(relay, connection, request);
}

int peer_socket_dial(struct relay *relay, const struct plan_peer *peer, uint16_t port) {
    const struct plan_peer *own = egress_peer_named(plan->peer_socket.name);
    if (!own) {
        return -ECONNREFUSED;
    }
    struct peer_request request = {.target = PEER_FROM_WORKLOAD,
                                   .address = address_at_port(own->address, port)};
    return dial(relay, peer->name, request);
}

int peer_socket_dial_joined(struct relay *relay, struct peer_request request) {
    bool stays_local = request.target == PEER_TO_ADDRESS || request.target == PEER_TO_UNIX;
    return stays_local ? dial(relay, plan_own_peer_socket(plan), request) : -ECONNREFUSED;
}

int peer_socket_take_request(int connection, struct peer_request *request) {
    long size = backend_receive(connection, (struct span){(char *)request, sizeof *request});
    if (size < 0) {
        return size == -EAGAIN ? -EINPROGRESS : (int)size;
    }
    return size == sizeof *request && request->version == PEER_SOCKET_VERSION ? 0 : -EPROTO;
}

int peer_socket_take_answer(int connection) {
    uint8_t answer;
    long size = backend_receive(connection, (struct span){(char *)&answer, 1});
    if (size == -EAGAIN) {
        return -EINPROGRESS;
    }
    return size == 1 && answer == 0 ? 0 : -ECONNREFUSED;
}
