/* Clients of published ports and of the peer socket, which are relayed to a listener inside. */
#include "host/switch/inward.h"

#include "host/switch/connections.h"
#include "host/switch/gateway.h"
#include "host/switch/hand_in.h"
#include "host/switch/netns.h"
#include "host/switch/resolver_listeners.h"
#include "host/switch/sockets.h"
#include "lib/network/acceptor.h"
#include "lib/network/backend.h"
#include "lib/network/peer_sockets.h"

#include <errno.h>
#include <unistd.h>

enum {
    MAX_WAYS = 5
};

static struct port {
    int listener;
    bool is_retired;
} ports[MAX_PUBLISHED];

static uint8_t listened[(UINT16_MAX + 1) / 8];

/* A way to reach a listener. With a wildcard source the kernel chooses. */
struct way {
    enum netns netns;
    struct address source;
    struct address target;
};

void inward_note_listener(uint16_t port) {
    listened[port / 8] |= 1U << port % 8;
}

bool inward_has_listened(uint16_t port) {
    return listened[port / 8] >> port % 8 & 1;
}

static bool is_on_peer_socket(const struct connection *connection) {
    return connection->relay.outer.kind == RELAY_SOCKET_PEER;
}

static struct way from_inside(struct address target, uint16_t port) {
    return (struct way){NETNS_WORKLOAD, address_wildcard(address_is_v4(&target)),
                        address_at_port(target, port)};
}

/* First come those that show the client's own address. Returns how many there are. */
static unsigned list_ways(const struct connection *connection, struct way ways[MAX_WAYS]) {
    struct address client = connection->in.client;
    bool v4 = address_is_v4(&client);
    uint16_t port = connection->in.target.port;
    unsigned count = 0;
    if (connection->in.is_exact) {
        ways[count++] = from_inside(connection->in.target, port);
    } else if (address_is_loopback(&client)) {
        if (!is_on_peer_socket(connection) && client.port != port) {
            ways[count++] =
                (struct way){NETNS_WORKLOAD, client, address_at_port(address_loopback(v4), port)};
        }
        ways[count++] = from_inside(address_loopback(true), port);
        ways[count++] = from_inside(address_loopback(false), port);
        ways[count++] = from_inside(address_of_workload(true), port);
    } else {
        struct address target = address_from_gateway(v4, port);
        struct address v4_client = v4 ? address_at_port(client, 0) : address_of_host();
        ways[count++] = (struct way){NETNS_GATEWAY, client, target};
        ways[count++] = (struct way){NETNS_GATEWAY, address_at_port(client, 0), target};
        ways[count++] = (struct way){NETNS_GATEWAY, v4_client, address_from_gateway(true, port)};
        ways[count++] = (struct way){NETNS_GATEWAY, v4_client,
                                     address_at_port(address_of_workload(true), port)};
        ways[count++] = (struct way){NETNS_WORKLOAD, address_mapped_from(&v4_client),
                                     address_at_port(address_loopback(false), port)};
    }
    return count;
}

static int try_way(struct connection *connection, const struct way *way) {
    if (resolver_listens_at(&way->target)) {
        return -ECONNREFUSED; /* It answers nobody from outside. */
    }
    int family = family_of(&way->target);
    relay_socket_close(&connection->inner, false);
    int fd = connection_adopt(connection, &connection->inner,
                              netns_socket(way->netns, family, SOCK_STREAM, 0));
    if (fd < 0) {
        return fd;
    }
    if (!address_is_wildcard(&way->source)) {
        socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
        socket_set(fd, IPPROTO_IP, IP_FREEBIND, 1);
        int error = socket_bind(fd, family, &way->source);
        if (error) {
            return error;
        }
    }
    int result = socket_connect(fd, family, &way->target);
    /* With nothing listening, a socket that draws the very port would connect to itself. */
    struct address own = socket_own_address(fd);
    if (address_same(&own, &way->target)) {
        return -ECONNREFUSED;
    }
    return result == -EINPROGRESS ? socket_conclude(fd, family) : result;
}

static void find_listener(struct connection *connection) {
    struct way ways[MAX_WAYS];
    unsigned count = list_ways(connection, ways);
    int result = -ECONNREFUSED;
    if (connection->in.attempt > 0) {
        result = socket_conclude(connection->inner.id,
                                 family_of(&ways[connection->in.attempt - 1].target));
    }
    while (result != 0 && result != -EALREADY && connection->in.attempt < count) {
        result = try_way(connection, &ways[connection->in.attempt++]);
    }
    if (result == -EALREADY) {
        return;
    }
    if (is_on_peer_socket(connection)) {
        peer_socket_answer(connection->relay.outer.id, result ? -ECONNREFUSED : 0);
    }
    if (result == 0) {
        connection_start(connection);
    } else {
        connection_abort(connection);
    }
}

static void start_finding(struct connection *connection) {
    listeners_sweep(connection->in.target.port);
    connection->prepare = find_listener;
    find_listener(connection);
}

/* No request is for a Unix socket, because its file leads to it from any network namespace. */
static void await_request(struct connection *connection) {
    struct peer_request request;
    int error = peer_socket_take_request(connection->relay.outer.id, &request);
    if (error == -EINPROGRESS) {
        return;
    }
    if (error || request.target == PEER_TO_UNIX) {
        peer_socket_answer(connection->relay.outer.id, -ECONNREFUSED);
        connection_abort(connection);
        return;
    }
    connection->in.target = request.address;
    connection->in.client = address_at_port(
        request.target == PEER_FROM_WORKLOAD ? request.address : address_loopback(true), 0);
    connection->in.is_exact = request.target == PEER_TO_ADDRESS;
    start_finding(connection);
}

static int take_client(uint32_t index, int listener) {
    struct connection *connection = connection_open();
    if (!connection) {
        return -EMFILE;
    }
    int client = backend_accept(listener, connection->relay.index, &connection->in.client);
    if (client < 0) {
        connection_abort(connection);
        return client;
    }
    connection->relay.outer.id = client;
    if (index >= PEER_ACCEPTOR) {
        connection->relay.outer.kind = RELAY_SOCKET_PEER;
        connection->prepare = await_request;
    } else {
        connection->in.target.port = plan->ports[index].port;
        start_finding(connection);
    }
    return 0;
}

int inward_serve(void) {
    int soonest = acceptor_serve(PEER_ACCEPTOR, true, take_client);
    soonest = events_sooner(soonest, acceptor_serve(SHARED_PEER_ACCEPTOR, true, take_client));
    for (uint32_t index = 0; index < plan->port_count; index++) {
        bool has_listened = inward_has_listened(plan->ports[index].port);
        soonest = events_sooner(soonest, acceptor_serve(index, has_listened, take_client));
    }
    return soonest;
}

void inward_setup(const struct net_setup *net) {
    for (uint32_t index = 0; index < plan->port_count; index++) {
        if (plan->ports[index].protocol == PROTOCOL_TCP) {
            ports[index].listener = net->listeners[index];
            acceptor_open(index, net->listeners[index]);
        }
    }
    acceptor_open(PEER_ACCEPTOR, net->peer_socket_fd);
    acceptor_open(SHARED_PEER_ACCEPTOR, plan->peer_socket.shared_fd);
}

void inward_close(void) {
    acceptors_close();
    for (uint32_t index = 0; index < plan->port_count; index++) {
        ports[index] = (struct port){.listener = -1};
    }
    for (struct connection *connection = NULL; (connection = connection_next(connection));) {
        if (connection->prepare == await_request) {
            connection_abort(connection);
        }
    }
}

void inward_share(uint32_t index) {
    socket_set(ports[index].listener, SOL_SOCKET, SO_REUSEPORT, 1);
}

/* The socket stays bound, and without SO_REUSEADDR that keeps others off the port. */
void inward_retire(uint32_t index) {
    struct port *port = &ports[index];
    if (!port->is_retired) {
        acceptor_note_clients(index);
        for (int taken = 0; taken < SOMAXCONN && acceptor_serve(index, true, take_client) == 0;) {
            taken += ACCEPTS_PER_TURN;
        }
        shutdown(port->listener, SHUT_RD);
        socket_set(port->listener, SOL_SOCKET, SO_REUSEADDR, 0);
        port->is_retired = true;
    }
}

int inward_resume(uint32_t index) {
    struct port *port = &ports[index];
    if (!port->is_retired) {
        return 0;
    }
    socket_set(port->listener, SOL_SOCKET, SO_REUSEADDR, 1);
    int error = listen(port->listener, SOMAXCONN) < 0 ? -errno : 0;
    port->is_retired = error != 0;
    socket_set(port->listener, SOL_SOCKET, SO_REUSEADDR, !port->is_retired);
    return error;
}
