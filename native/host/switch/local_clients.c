/*
 * Clients of a published UDP port that are on the host's loopback. A reply to such an address never
 * leaves the workload's namespace, so each has a socket there that poses as it.
 */
#include "host/switch/datagrams.h"
#include "host/switch/netns.h"
#include "host/switch/sockets.h"
#include "host/switch/switch.h"
#include "lib/network/backend.h"
#include "lib/network/datagrams.h"
#include "lib/service/service.h"

#include <unistd.h>

enum {
    MAX_LOCAL_CLIENTS = 512
};

static struct local_client {
    struct address address;
    uint16_t port; /* the workload's; 0 if the slot is free */
    int socket;
    bool is_v4;
    uint64_t last_use;
} clients[MAX_LOCAL_CLIENTS];

static uint64_t uses;

/* For each published port, the families for which the workload has bound it. */
static struct {
    bool v4;
    bool v6;
} bound[MAX_PUBLISHED];

void local_clients_note_bind(int socket, const struct address *address) {
    for (size_t i = 0; i < plan->port_count; i++) {
        if (plan->ports[i].port == address->port) {
            bool takes_both =
                address_is_wildcard(address) && socket_get(socket, IPPROTO_IPV6, IPV6_V6ONLY) == 0;
            bound[i].v4 |= address_is_v4(address) || takes_both;
            bound[i].v6 |= !address_is_v4(address);
        }
    }
}

static bool goes_by_v4(const struct address *client, uint16_t port) {
    bool v4 = address_is_v4(client);
    for (size_t i = 0; i < plan->port_count; i++) {
        if (plan->ports[i].port == port && bound[i].v4 != bound[i].v6 && bound[i].v4 != v4) {
            return bound[i].v4;
        }
    }
    return v4;
}

/* If its own port is taken inside, or is the one that it wants, it gets another. */
static int pose_as(struct address client, uint16_t port, bool v4, uint32_t index) {
    struct address target = address_at_port(address_loopback(v4), port);
    int socket = netns_socket(NETNS_WORKLOAD, family_of(&target), SOCK_DGRAM, 0);
    if (socket < 0) {
        return socket;
    }
    if (address_is_v4(&client) != v4) {
        client = address_at_port(address_loopback(v4), client.port);
    }
    if (client.port != port) {
        socket_bind(socket, family_of(&target), &client);
    }
    int error = socket_connect(socket, family_of(&target), &target);
    struct event_tag tag = {SWITCH_EVENT_LOCAL_CLIENT, index};
    error = error ? error : events_control(EPOLL_CTL_ADD, socket, EPOLLIN, tag);
    if (error) {
        close(socket);
    }
    return error ? error : socket;
}

static struct local_client *find_client(const struct address *address, uint16_t port) {
    bool v4 = goes_by_v4(address, port);
    struct local_client *idlest = clients;
    for (struct local_client *client = clients; client < clients + MAX_LOCAL_CLIENTS; client++) {
        if (client->port == port && client->is_v4 == v4 &&
            address_same(&client->address, address)) {
            return client;
        }
        idlest = client->last_use < idlest->last_use ? client : idlest;
    }
    if (idlest->port) {
        close(idlest->socket);
    }
    int socket = pose_as(*address, port, v4, (uint32_t)(idlest - clients));
    *idlest = (struct local_client){*address, socket < 0 ? 0 : port, socket, v4, 0};
    return socket < 0 ? NULL : idlest;
}

void local_client_send(const struct packet *packet, const void *payload) {
    struct local_client *client = find_client(&packet->remote, packet->port);
    if (client) {
        client->last_use = ++uses;
        backend_send(client->socket, (struct span){(char *)payload, packet->size});
    }
}

void local_client_handle_reply(uint32_t index) {
    const struct local_client *client = &clients[index % MAX_LOCAL_CLIENTS];
    for (int turn = 0; client->port && turn < DATAGRAMS_PER_TURN; turn++) {
        long size = backend_receive(client->socket, datagram_buffer());
        if (size < 0) {
            return;
        }
        struct packet guest = {.port = client->port, .remote = client->address};
        datagram_port_reply(&guest, (struct span){datagram_buffer().bytes, (size_t)size});
    }
}
