/*
 * Clients of published ports and of the door, which are relayed to a listener inside. Published
 * ports listen from launch, so a client that comes before the program listens waits for a while.
 */
#include "host/switch/parts.h"

#include "lib/network/patience.h"

#include <errno.h>
#include <unistd.h>

enum {
    RETRY_MILLIS = 100, /* when descriptors or memory have run out */
    ACCEPTS_PER_TURN = 16,
    MAX_WAYS = 5,
};

static struct entrance {
    int listener;
    bool has_clients;
    bool is_retired;
    int64_t grace_ends; /* 0 until the first client comes */
} ports[MAX_PUBLISHED], door = {.listener = -1};

static uint8_t listened[(UINT16_MAX + 1) / 8];

/* A way to reach a listener. With a wildcard source the kernel chooses. */
struct way {
    enum place place;
    struct address source;
    struct address target;
};

void inward_note_listener(uint16_t port) {
    listened[port / 8] |= 1U << port % 8;
}

bool inward_has_listened(uint16_t port) {
    return listened[port / 8] >> port % 8 & 1;
}

static bool is_at_door(const struct relay *relay) {
    return relay->ends[OUTER].socket.kind == PEER_DOOR;
}

static struct way from_inside(struct address target, uint16_t port) {
    return (struct way){PLACE_INSIDE, address_wildcard(address_is_v4(&target)),
                        address_at_port(target, port)};
}

/* First come those that show the client's own address. Returns how many there are. */
static unsigned list_ways(const struct relay *relay, struct way ways[MAX_WAYS]) {
    struct address client = relay->in.client;
    bool v4 = address_is_v4(&client);
    uint16_t port = relay->in.target.port;
    unsigned count = 0;
    if (relay->in.is_exact) {
        ways[count++] = from_inside(relay->in.target, port);
    } else if (address_is_loopback(&client)) {
        if (!is_at_door(relay) && client.port != port) {
            ways[count++] =
                (struct way){PLACE_INSIDE, client, address_at_port(address_loopback(v4), port)};
        }
        ways[count++] = from_inside(address_loopback(true), port);
        ways[count++] = from_inside(address_loopback(false), port);
        ways[count++] = from_inside(address_of_workload(true), port);
    } else {
        struct address target = address_from_gateway(v4, port);
        struct address stand_in = v4 ? address_at_port(client, 0) : address_of_host();
        ways[count++] = (struct way){PLACE_GATEWAY, client, target};
        ways[count++] = (struct way){PLACE_GATEWAY, address_at_port(client, 0), target};
        ways[count++] = (struct way){PLACE_GATEWAY, stand_in, address_from_gateway(true, port)};
        ways[count++] =
            (struct way){PLACE_GATEWAY, stand_in, address_at_port(address_of_workload(true), port)};
        ways[count++] = (struct way){PLACE_INSIDE, address_standing_in_for(&stand_in),
                                     address_at_port(address_loopback(false), port)};
    }
    return count;
}

static int try_way(struct relay *relay, const struct way *way) {
    int family = family_of(&way->target);
    relay_close_end(relay, INNER);
    int fd = relay_make_end(relay, INNER, way->place, family);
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

static void find_listener(struct relay *relay) {
    struct way ways[MAX_WAYS];
    unsigned count = list_ways(relay, ways);
    int result = -ECONNREFUSED;
    if (relay->in.attempt > 0) {
        result = socket_conclude(relay->ends[INNER].socket.id,
                                 family_of(&ways[relay->in.attempt - 1].target));
    }
    while (result != 0 && result != -EALREADY && relay->in.attempt < count) {
        result = try_way(relay, &ways[relay->in.attempt++]);
    }
    if (result == -EALREADY) {
        return;
    }
    if (is_at_door(relay)) {
        door_answer(relay->ends[OUTER].socket.id, result ? -ECONNREFUSED : 0);
    }
    if (result == 0) {
        relay_start(relay);
    } else {
        relay_abort(relay);
    }
}

static void start_finding(struct relay *relay) {
    listeners_sweep(relay->in.target.port);
    relay->prepare = find_listener;
    find_listener(relay);
}

/* A Unix socket needs no door, because its file leads to it from any network namespace. */
static void await_request(struct relay *relay) {
    struct door_request request;
    long size = backend_receive(relay->ends[OUTER].socket.id,
                                (struct span){(char *)&request, sizeof request});
    if (size == -EAGAIN) {
        return;
    }
    if (size != sizeof request || request.version != DOOR_VERSION ||
        request.target == DOOR_TO_UNIX) {
        door_answer(relay->ends[OUTER].socket.id, -ECONNREFUSED);
        relay_abort(relay);
        return;
    }
    relay->in.target = request.address;
    relay->in.client = address_at_port(
        request.target == DOOR_FROM_PEER ? request.address : address_loopback(true), 0);
    relay->in.is_exact = request.target == DOOR_TO_ADDRESS;
    start_finding(relay);
}

static int take_client(const struct entrance *entrance) {
    struct relay *relay = relay_open();
    if (!relay) {
        return -EMFILE;
    }
    int client = backend_accept(entrance->listener, relay_index(relay, OUTER), &relay->in.client);
    if (client < 0) {
        relay_abort(relay);
        return client;
    }
    relay->ends[OUTER].socket.id = client;
    if (entrance == &door) {
        relay->ends[OUTER].socket.kind = PEER_DOOR;
        relay->prepare = await_request;
    } else {
        relay->in.target.port = plan->ports[entrance - ports].port;
        start_finding(relay);
    }
    return 0;
}

/* Returns the milliseconds until it must run again, or -1. */
static int take_clients(struct entrance *entrance, int most) {
    for (int turn = 0; entrance->has_clients && turn < most; turn++) {
        int error = take_client(entrance);
        if (error == -EAGAIN || error == -EINVAL) {
            entrance->has_clients = false;
        } else if (error && error != -ECONNABORTED) {
            return RETRY_MILLIS;
        }
    }
    return entrance->has_clients ? 0 : -1;
}

static int serve_port(uint32_t index) {
    struct entrance *port = &ports[index];
    if (port->has_clients && !inward_has_listened(plan->ports[index].port)) {
        int left = start_up_grace_left(&port->grace_ends, index);
        if (left > 0) {
            return left;
        }
    }
    return take_clients(port, ACCEPTS_PER_TURN);
}

int inward_serve(void) {
    int soonest = take_clients(&door, ACCEPTS_PER_TURN);
    for (uint32_t index = 0; index < plan->port_count; index++) {
        soonest = sooner(soonest, serve_port(index));
    }
    return soonest;
}

void inward_setup(const struct net_setup *net) {
    for (uint32_t index = 0; index < plan->port_count; index++) {
        ports[index].listener = -1;
        if (plan->ports[index].protocol == PROTOCOL_TCP) {
            ports[index].listener = net->listeners[index];
            events_must_watch(net->listeners[index], EPOLLIN | EPOLLET,
                              (struct event_tag){NET_EVENT_CLIENT, index});
        }
    }
    door.listener = net->door_fd;
    if (door.listener >= 0) {
        events_must_watch(door.listener, EPOLLIN | EPOLLET,
                          (struct event_tag){.source = NET_EVENT_DOOR_CLIENT});
    }
}

void inward_handle_client(uint32_t index) {
    ports[index].has_clients = ports[index].listener >= 0 && !ports[index].is_retired;
}

void inward_handle_door_client(void) {
    door.has_clients = door.listener >= 0;
}

static void close_entrance(struct entrance *entrance) {
    if (entrance->listener >= 0) {
        close(entrance->listener);
    }
    *entrance = (struct entrance){.listener = -1};
}

void inward_close(void) {
    for (uint32_t index = 0; index < plan->port_count; index++) {
        close_entrance(&ports[index]);
    }
    close_entrance(&door);
    for (struct relay *relay = NULL; (relay = relay_next(relay));) {
        if (relay->prepare == await_request) {
            relay_abort(relay);
        }
    }
}

void inward_share(uint32_t index) {
    socket_set(ports[index].listener, SOL_SOCKET, SO_REUSEPORT, 1);
}

/* The socket stays bound, and without SO_REUSEADDR that keeps others off the port. */
void inward_retire(uint32_t index) {
    struct entrance *port = &ports[index];
    if (!port->is_retired) {
        port->has_clients = true;
        take_clients(port, SOMAXCONN);
        shutdown(port->listener, SHUT_RD);
        socket_set(port->listener, SOL_SOCKET, SO_REUSEADDR, 0);
        port->has_clients = false;
        port->is_retired = true;
    }
}

int inward_resume(uint32_t index) {
    struct entrance *port = &ports[index];
    if (!port->is_retired) {
        return 0;
    }
    socket_set(port->listener, SOL_SOCKET, SO_REUSEADDR, 1);
    int error = listen(port->listener, SOMAXCONN) < 0 ? -errno : 0;
    port->is_retired = error != 0;
    socket_set(port->listener, SOL_SOCKET, SO_REUSEADDR, !port->is_retired);
    return error;
}
