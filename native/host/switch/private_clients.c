#include "host/switch/private_clients.h"

#include "lib/network/acceptor.h"

#include <unistd.h>

static int watch(int operation, const struct private_service *service, int listener,
                 uint32_t index) {
    struct event_tag tag = {service->event, index};
    return events_control(operation, listener, EPOLLIN | EPOLLET, tag);
}

int private_clients_watch(const struct private_service *service, int listener, uint32_t index) {
    return watch(EPOLL_CTL_ADD, service, listener, index);
}

static void relay_client(const struct private_service *service, uint32_t index, int client,
                         const struct address *peer) {
    struct connection *connection = service->admits(peer) ? connection_open() : NULL;
    if (!connection) {
        socket_reset_on_close(client, true);
        close(client);
    } else if (connection_adopt(connection, &connection->inner, client) < 0 ||
               service->open_outer(connection, index) < 0) {
        connection_abort(connection);
    }
}

void private_clients_accept(const struct private_service *service, int listener, uint32_t index) {
    for (int turn = 0; turn < ACCEPTS_PER_TURN; turn++) {
        struct address peer;
        int client = socket_accept(listener, &peer);
        if (client < 0) {
            return;
        }
        relay_client(service, index, client, &peer);
    }
    watch(EPOLL_CTL_MOD, service, listener, index); /* That brings its event up again. */
}
