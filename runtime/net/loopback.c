/* The sandbox's ports, and the making of connections. */
#include "net/sockets.h"

#include <netinet/in.h>

enum {
    FIRST_EPHEMERAL_PORT = 32768,
    EPHEMERAL_PORT_COUNT = 28232,
};

static bool serves_v4_too(const struct socket *socket) {
    return address_is_wildcard(&socket->local) && !socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY);
}

/* Whether a bound socket receives what is sent to `target`. */
static bool covers(const struct socket *socket, const struct address *target) {
    if (address_is_v4(&socket->local) == address_is_v4(target)) {
        return address_is_wildcard(&socket->local) || address_same_host(&socket->local, *target);
    }
    return address_is_v4(target) && serves_v4_too(socket);
}

static bool both_set(const struct socket *first, const struct socket *second, int option) {
    return socket_option(first, SOL_SOCKET, option) && socket_option(second, SOL_SOCKET, option);
}

static bool is_taken(uint32_t endpoint) {
    const struct socket *socket = socket_at(endpoint);
    for (uint32_t other = tables()->ports[socket->local.port]; other;
         other = socket_at(other)->next_on_port) {
        const struct socket *bound = socket_at(other);
        bool may_share =
            both_set(socket, bound, SO_REUSEPORT) ||
            (both_set(socket, bound, SO_REUSEADDR) && bound->state != SOCKET_LISTENING);
        if (other != endpoint && !may_share &&
            (covers(bound, &socket->local) || covers(socket, &bound->local))) {
            return true;
        }
    }
    return false;
}

static uint16_t find_free_port(void) {
    for (int tried = 0; tried < EPHEMERAL_PORT_COUNT; tried++) {
        uint32_t port = FIRST_EPHEMERAL_PORT + tables()->next_port++ % EPHEMERAL_PORT_COUNT;
        if (!tables()->ports[port]) {
            return (uint16_t)port;
        }
    }
    return 0;
}

static void link_to_port(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    socket->next_on_port = tables()->ports[socket->local.port];
    tables()->ports[socket->local.port] = (uint16_t)endpoint;
}

long socket_bind(uint32_t endpoint, struct address address) {
    struct socket *socket = socket_at(endpoint);
    struct address unbound = socket->local;
    address.port = address.port ? address.port : find_free_port();
    socket->local = address;
    if (address.port == 0 || is_taken(endpoint)) {
        socket->local = unbound;
        return -EADDRINUSE;
    }
    socket->is_bound = true;
    link_to_port(endpoint);
    return 0;
}

static void unbind(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    uint32_t first = tables()->ports[socket->local.port];
    if (first == endpoint) {
        tables()->ports[socket->local.port] = (uint16_t)socket->next_on_port;
    }
    for (uint32_t other = first; other; other = socket_at(other)->next_on_port) {
        if (socket_at(other)->next_on_port == endpoint) {
            socket_at(other)->next_on_port = socket->next_on_port;
        }
    }
    socket->is_bound = false;
}

/* The listener for `target`, or with NULL for any address. The most specific one wins. */
static uint32_t find_listener(uint16_t port, const struct address *target) {
    uint32_t found = 0;
    for (uint32_t other = tables()->ports[port]; other; other = socket_at(other)->next_on_port) {
        const struct socket *bound = socket_at(other);
        bool fits = bound->state == SOCKET_LISTENING && (!target || covers(bound, target));
        bool better = target ? !address_is_wildcard(&bound->local) : address_is_v4(&bound->local);
        found = fits && (!found || better) ? other : found;
    }
    return found;
}

static void nudge_net(void) {
    atomic_store(&shared->net.ports_changed, 1);
    current_thread()->wakeups.net = true;
}

static void update_published(uint16_t port) {
    for (int i = 0; i < MAX_PUBLISHED && shared->published[i].port; i++) {
        if (shared->published[i].port == port) {
            uint32_t listener = find_listener(port, NULL);
            atomic_store(&shared->published[i].listener, listener);
            endpoint_raise(listener, &current_thread()->wakeups);
            nudge_net();
        }
    }
}

long socket_listen(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    if (socket->state != SOCKET_UNCONNECTED && socket->state != SOCKET_LISTENING) {
        return -EINVAL;
    }
    long result = socket->is_bound ? 0 : socket_bind(endpoint, socket->local);
    if (result < 0 || (socket->state != SOCKET_LISTENING && is_taken(endpoint))) {
        return -EADDRINUSE;
    }
    socket->state = SOCKET_LISTENING;
    update_published(socket->local.port);
    return 0;
}

static void enqueue(uint32_t listener, uint32_t client) {
    struct socket *queue = socket_at(listener);
    socket_at(client)->next_queued = 0;
    socket_at(client)->queued_on = listener;
    if (queue->first_queued) {
        socket_at(queue->last_queued)->next_queued = client;
    } else {
        queue->first_queued = client;
    }
    queue->last_queued = client;
}

static uint32_t dequeue(uint32_t listener) {
    uint32_t client = socket_at(listener)->first_queued;
    if (client) {
        socket_at(listener)->first_queued = socket_at(client)->next_queued;
        socket_at(client)->queued_on = 0;
    }
    return client;
}

// NOLINTNEXTLINE(misc-no-recursion): a queued socket has no queue
void socket_stop_listening(uint32_t endpoint) {
    for (uint32_t client; (client = dequeue(endpoint));) {
        channel_mark(client, end_at(client)->generation, CHANNEL_RESET);
        end_close_if_unused(client);
    }
    socket_at(endpoint)->state = SOCKET_UNCONNECTED;
    update_published(socket_at(endpoint)->local.port);
    endpoint_raise(endpoint, &current_thread()->wakeups);
}

static void adopt_connected(uint32_t endpoint, uint32_t generation,
                            const struct socket_settings *settings, struct address local,
                            struct address peer) {
    end_adopt(endpoint, generation, RING_SIZE);
    end_at(endpoint)->is_socket = true;
    *socket_at(endpoint) = (struct socket){
        .settings = *settings,
        .state = SOCKET_CONNECTED,
        .creator_pid = current_process()->pid,
        .local = local,
        .peer = peer,
    };
}

void socket_make_peer(uint32_t endpoint, const struct socket_settings *settings) {
    struct socket *socket = socket_at(endpoint);
    socket->state = SOCKET_CONNECTED;
    adopt_connected(peer_of(endpoint), end_at(endpoint)->generation, settings, socket->peer,
                    socket->local);
}

bool socket_connect(uint32_t endpoint) {
    const struct address *peer = &socket_at(endpoint)->peer;
    uint32_t listener = find_listener(peer->port, peer);
    if (listener) {
        socket_make_peer(endpoint, &socket_at(listener)->settings);
        enqueue(listener, peer_of(endpoint));
        endpoint_raise(listener, &current_thread()->wakeups);
    }
    return listener != 0;
}

static bool has_arrival(const struct published_port *published, uint32_t listener) {
    return atomic_load(&published->listener) == listener &&
           atomic_load(&published->taken) != atomic_load(&published->queued);
}

bool listener_has_client(uint32_t listener) {
    for (int i = 0; i < MAX_PUBLISHED && shared->published[i].port; i++) {
        if (has_arrival(&shared->published[i], listener)) {
            return true;
        }
    }
    return socket_at(listener)->first_queued != 0;
}

/* A client appears to have reached the listener's own address, in a family that it can show. */
static void adopt_arrival(const struct arrival *arrival, const struct socket *listener) {
    struct address peer = arrival->peer;
    struct address local = listener->local;
    if (listener->settings.family == AF_INET && !address_is_v4(&peer)) {
        peer = address_loopback(true);
        peer.port = arrival->peer.port;
    }
    if (address_is_wildcard(&local)) {
        local = address_loopback(address_is_v4(&peer));
        local.port = listener->local.port;
    }
    adopt_connected(arrival->endpoint, arrival->generation, &listener->settings, local, peer);
}

/* It is adopted before it is taken, so that recovery closes it if we die in between. */
static uint32_t take_arrival(struct published_port *published, uint32_t listener) {
    while (has_arrival(published, listener)) {
        uint32_t taken = atomic_load(&published->taken);
        struct arrival arrival = published->arrivals[taken % ARRIVAL_QUEUE_SIZE];
        uint32_t state = end_state(arrival.endpoint);
        bool alive =
            (state ^ arrival.generation << CHANNEL_GENERATION_SHIFT) >> CHANNEL_GENERATION_SHIFT ==
                0 &&
            !own_side_has(state, arrival.endpoint, SIDE_CLOSED);
        if (alive) {
            adopt_arrival(&arrival, socket_at(listener));
        }
        bool ours = atomic_compare_exchange_strong(&published->taken, &taken, taken + 1);
        if (atomic_load(&published->queued) - taken >= ARRIVAL_QUEUE_SIZE) {
            nudge_net();
        }
        if (alive && ours) {
            return arrival.endpoint;
        }
        if (alive) {
            end_close_if_unused(arrival.endpoint);
        }
    }
    return 0;
}

uint32_t listener_take_client(uint32_t listener) {
    uint32_t client = dequeue(listener);
    for (int i = 0; !client && i < MAX_PUBLISHED && shared->published[i].port; i++) {
        client = take_arrival(&shared->published[i], listener);
    }
    return client;
}

// NOLINTNEXTLINE(misc-no-recursion): a queued socket has no queue
uint32_t socket_closing(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    if (socket->state == SOCKET_LISTENING) {
        socket_stop_listening(endpoint);
    }
    if (socket->is_bound) {
        unbind(endpoint);
    }
    bool aborts = socket->settings.linger[0] && socket->settings.linger[1] == 0 &&
                  socket->settings.family != AF_UNIX;
    return aborts || ring_used(endpoint) > 0 ? CHANNEL_RESET : 0;
}

void socket_forget_chains(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    socket->first_queued = 0;
    tables()->ports[socket->local.port] = 0;
}

void socket_restore_chains(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    if (!end_at(endpoint)->in_use) {
        return;
    }
    if (socket->is_bound) {
        link_to_port(endpoint);
        update_published(socket->local.port);
    }
    if (socket->queued_on) {
        enqueue(socket->queued_on, endpoint);
    }
}
