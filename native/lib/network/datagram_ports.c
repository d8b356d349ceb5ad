/*
 * Published UDP ports. Publishing is no way out: the guest can send from such a port only to a
 * client that has written to it lately.
 */
#include "lib/network/backend.h"
#include "lib/network/clock.h"
#include "lib/network/datagrams.h"
#include "lib/service/service.h"

enum {
    CLIENT_SETS = 1024,
    CLIENTS_PER_SET = 16,
    REPLY_WINDOW_MILLIS = 180 * 1000,
};

static struct client {
    struct address address;
    struct address reached; /* which of the host's addresses, and so where a reply comes from */
    uint32_t port;          /* an index into the plan's */
    int64_t expiry;
} clients[CLIENT_SETS][CLIENTS_PER_SET];

static int sockets[MAX_PUBLISHED];

void datagram_port_open(uint32_t index, int bound_socket) {
    sockets[index] = backend_listen(index, bound_socket);
}

void datagram_port_close(uint32_t index) {
    backend_close(sockets[index]);
    sockets[index] = -1;
    for (size_t set = 0; set < CLIENT_SETS; set++) {
        for (size_t i = 0; i < CLIENTS_PER_SET; i++) {
            if (clients[set][i].expiry && clients[set][i].port == index) {
                clients[set][i].expiry = 0;
            }
        }
    }
}

static struct client *set_of(const struct address *address) {
    return clients[address->port % CLIENT_SETS];
}

static void remember(const struct client *client) {
    struct client *set = set_of(&client->address);
    struct client *slot = set;
    for (struct client *known = set; known < set + CLIENTS_PER_SET; known++) {
        if (known->port == client->port && address_same(&known->address, &client->address)) {
            slot = known;
            break;
        }
        slot = known->expiry < slot->expiry ? known : slot;
    }
    *slot = *client;
}

void datagram_port_handle_client(uint32_t index) {
    for (int turn = 0; turn < DATAGRAMS_PER_TURN; turn++) {
        struct client client = {.port = index, .expiry = now_millis() + REPLY_WINDOW_MILLIS};
        long size = backend_receive_from(sockets[index], datagram_buffer(), &client.address,
                                         &client.reached);
        if (size < 0) {
            return;
        }
        remember(&client);
        struct packet packet = {.kind = PACKET_FROM_CLIENT,
                                .size = (uint32_t)size,
                                .port = plan->ports[index].port,
                                .remote = client.address};
        packet_send_to_guest(&packet, datagram_buffer().bytes);
    }
}

/* An IPv4 socket sees a client that came by IPv6 as 127.0.0.1, so that is the second choice. */
static const struct client *find_client(uint16_t port, const struct address *remote) {
    const struct client *set = set_of(remote);
    const struct client *found = NULL;
    int64_t now = now_millis();
    for (const struct client *client = set; client < set + CLIENTS_PER_SET; client++) {
        if (client->expiry <= now || client->address.port != remote->port ||
            plan->ports[client->port].port != port) {
            continue;
        }
        if (address_same(&client->address, remote)) {
            return client;
        }
        if (!address_is_v4(&client->address) && address_same_host(remote, address_loopback(true))) {
            found = client;
        }
    }
    return found;
}

bool datagram_port_reply(const struct packet *guest, struct span payload) {
    const struct client *client = find_client(guest->port, &guest->remote);
    if (client) {
        backend_send_to(sockets[client->port], payload, &client->address, &client->reached);
    }
    return client != NULL;
}
