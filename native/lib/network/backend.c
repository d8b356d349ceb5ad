#include "lib/network/backend.h"

#include "ipc/packet_channel.h"

/* Peer sockets and the host's Unix sockets are the host's descriptors in every mode. */
static const struct net_backend *network = &proxy_backend;
static const struct net_backend *resolver;

static const struct net_backend *owner_of(int id) {
    if (id >= FIRST_RESOLVER_ID) {
        return resolver;
    }
    return id < FIRST_STACK_ID ? &proxy_backend : network;
}

void backend_use(const struct net_backend *backend) {
    network = backend;
}

void backend_use_for_resolver(const struct net_backend *backend) {
    resolver = backend;
}

int backend_wait(struct epoll_event *events, int capacity, int timeout) {
    return network->wait(events, capacity, timeout);
}

struct backlog backend_backlog(void) {
    return network->backlog ? network->backlog() : (struct backlog){0};
}

void backend_finish(void) {
    if (network->finish) {
        network->finish();
    }
}

int backend_listen(uint32_t port_index, int bound_socket) {
    return network->listen(port_index, bound_socket);
}

int backend_accept(int listener, uint32_t index, struct address *peer) {
    return owner_of(listener)->accept(listener, index, peer);
}

int backend_open_stream(const struct address *peer, enum net_event event, uint32_t index) {
    return network->open_stream(peer, event, index);
}

int backend_connect(int connection, const struct address *peer) {
    return owner_of(connection)->connect(connection, peer);
}

int backend_open_datagrams(const struct address *peer, enum net_event event, uint32_t index) {
    return network->open_datagrams(peer, event, index);
}

long backend_receive_from(int socket, struct span space, struct address *peer,
                          struct address *own) {
    return owner_of(socket)->receive_from(socket, space, peer, own);
}

long backend_send_to(int socket, struct span data, const struct address *peer,
                     const struct address *own) {
    return owner_of(socket)->send_to(socket, data, peer, own);
}

long backend_receive(int connection, struct span space) {
    return owner_of(connection)->receive(connection, space);
}

long backend_send(int connection, struct span data) {
    return owner_of(connection)->send(connection, data);
}

void backend_finish_sending(int connection) {
    owner_of(connection)->finish_sending(connection);
}

void backend_close(int connection) {
    owner_of(connection)->close(connection);
}

void backend_close_in_order(int connection) {
    owner_of(connection)->close_in_order(connection);
}

struct span datagram_buffer(void) {
    static char bytes[LARGEST_PAYLOAD];
    return (struct span){bytes, sizeof bytes};
}
