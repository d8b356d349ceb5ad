/* Listeners, and the making of connections to them. */
#include "net/sockets.h"

#include "net/switched.h"
#include "text.h"

void socket_nudge_net(void) {
    atomic_store(&shared->net.ports_changed, 1);
    current_thread()->wakeups.net = true;
}

static bool has_fellow_listener(uint32_t listener) {
    for (uint32_t other = tables()->ports[socket_at(listener)->local.port]; other;
         other = socket_at(other)->next_on_port) {
        if (other != listener && socket_at(other)->state == SOCKET_LISTENING &&
            socket_option(socket_at(other), SOL_SOCKET, SO_REUSEPORT)) {
            return true;
        }
    }
    return false;
}

void socket_update_published(uint16_t port) {
    for (int i = 0; i < MAX_PUBLISHED && shared->published[i].port; i++) {
        if (shared->published[i].port == port && !shared->published[i].datagrams) {
            uint32_t listener = socket_find_listener(port, NULL);
            atomic_store(&shared->published[i].listener, listener);
            atomic_store(&shared->published[i].is_shared,
                         listener && has_fellow_listener(listener));
            endpoint_raise(listener, &current_thread()->wakeups);
            ipc_wake_housekeeper();
            socket_nudge_net();
        }
    }
}

long socket_listen(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    if (socket->state != SOCKET_UNCONNECTED && socket->state != SOCKET_LISTENING) {
        return -EINVAL;
    }
    if (socket->settings.family == AF_UNIX) {
        socket->state = socket->is_bound ? SOCKET_LISTENING : socket->state;
        socket->own_pid = current_process()->pid;
        return socket->is_bound ? 0 : -EINVAL;
    }
    long result = socket->is_bound ? 0 : socket_bind(endpoint, socket->local);
    if (result < 0 || (socket->state != SOCKET_LISTENING && socket_port_is_taken(endpoint))) {
        return -EADDRINUSE;
    }
    socket->state = SOCKET_LISTENING;
    socket_update_published(socket->local.port);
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
        if (end_state(client) & CHANNEL_SWITCHED) {
            switched_empty_queue();
        }
        end_close_if_unused(client);
    }
    socket_at(endpoint)->state = SOCKET_UNCONNECTED;
    socket_update_published(socket_at(endpoint)->local.port);
    opened_ports_release(socket_at(endpoint));
    endpoint_raise(endpoint, &current_thread()->wakeups);
}

static bool aborts_on_close(const struct socket *socket) {
    return socket->settings.linger[0] && socket->settings.linger[1] == 0 &&
           socket->settings.family != AF_UNIX;
}

/* Net's peer is always the even endpoint. */
void socket_publish_linger(uint32_t endpoint) {
    if (endpoint % 2 != 0) {
        return;
    }
    if (aborts_on_close(socket_at(endpoint))) {
        atomic_fetch_or(channel_state(endpoint), CHANNEL_ABORTS_ON_CLOSE);
    } else {
        atomic_fetch_and(channel_state(endpoint), ~(uint32_t)CHANNEL_ABORTS_ON_CLOSE);
    }
}

static void adopt_connected(uint32_t endpoint, uint32_t generation,
                            const struct socket_settings *settings, struct address local,
                            struct address peer) {
    end_adopt(endpoint, generation, RING_SIZE);
    end_at(endpoint)->is_socket = true;
    *socket_at(endpoint) = (struct socket){
        .settings = *settings,
        .state = SOCKET_CONNECTED,
        .peer_pid = current_process()->pid,
        .local = local,
        .peer = peer,
    };
}

void socket_make_peer(uint32_t endpoint, const struct socket_settings *settings) {
    struct socket *socket = socket_at(endpoint);
    socket->state = SOCKET_CONNECTED;
    socket->peer_pid = current_process()->pid;
    adopt_connected(peer_of(endpoint), end_at(endpoint)->generation, settings, socket->peer,
                    socket->local);
}

void socket_connect(uint32_t endpoint, uint32_t listener) {
    struct socket *client = socket_at(endpoint);
    struct socket *server = socket_at(peer_of(endpoint));
    socket_make_peer(endpoint, &socket_at(listener)->settings);
    client->peer_pid = socket_at(listener)->own_pid;
    client->peer_name = socket_at(listener)->name;
    server->name = client->peer_name;
    server->peer_name = client->name;
    enqueue(listener, peer_of(endpoint));
    endpoint_raise(listener, &current_thread()->wakeups);
}

static bool has_arrival(const struct published_port *published) {
    return atomic_load(&published->taken) != atomic_load(&published->queued);
}

static bool is_sole_listener(const struct published_port *published, uint32_t listener) {
    return atomic_load(&published->listener) == listener && !atomic_load(&published->is_shared);
}

bool listener_has_client(uint32_t listener) {
    for (int i = 0; i < MAX_PUBLISHED && shared->published[i].port; i++) {
        if (is_sole_listener(&shared->published[i], listener) &&
            has_arrival(&shared->published[i])) {
            return true;
        }
    }
    return socket_at(listener)->first_queued != 0;
}

/*
 * A client appears to have reached the listener's own address, in a family that it can show.
 * Servers trust the loopback, so one from elsewhere that has no address in that family gets the
 * host's.
 */
static void adopt_arrival(const struct arrival *arrival, const struct socket *listener) {
    struct address peer = arrival->peer;
    struct address local = listener->local;
    if (listener->settings.family == AF_INET && !address_is_v4(&peer)) {
        peer = address_is_loopback(&peer) ? address_loopback(true) : address_of_host();
        peer.port = arrival->peer.port;
    }
    if (address_is_wildcard(&local)) {
        local = address_loopback(address_is_v4(&peer));
        local.port = listener->local.port;
    }
    adopt_connected(arrival->endpoint, arrival->generation, &listener->settings, local, peer);
    if (aborts_on_close(listener)) {
        channel_mark(arrival->endpoint, arrival->generation, CHANNEL_ABORTS_ON_CLOSE);
    }
}

/* It is adopted before it is taken, so that recovery closes it if we die in between. */
static uint32_t take_arrival(struct published_port *published, uint32_t listener) {
    while (has_arrival(published)) {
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
            socket_nudge_net();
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

/* Under SO_REUSEPORT each listener has a queue of its own, so a busy one holds up no other. */
void listeners_share_arrivals(void) {
    for (int i = 0; i < MAX_PUBLISHED && shared->published[i].port; i++) {
        struct published_port *published = &shared->published[i];
        while (atomic_load(&published->is_shared) && has_arrival(published)) {
            tables()->next_port++; /* It is what spreads the clients. */
            uint32_t listener = socket_find_listener((uint16_t)published->port, NULL);
            uint32_t client = take_arrival(published, listener);
            if (client) {
                enqueue(listener, client);
                endpoint_raise(listener, &current_thread()->wakeups);
            }
        }
    }
}

static uint32_t find_unix_listener(const struct peer_request *request) {
    struct unix_name name = {.file = request->file,
                             .size = (uint8_t)smaller(request->name_size, sizeof name.bytes)};
    memcpy(name.bytes, request->name, name.size);
    long found = socket_find_unix(&name, SOCK_STREAM);
    return found > 0 && socket_at((uint32_t)found)->state == SOCKET_LISTENING ? (uint32_t)found : 0;
}

static uint32_t find_requested(const struct peer_request *request) {
    if (request->target == PEER_TO_UNIX) {
        return find_unix_listener(request);
    }
    return socket_find_listener(request->address.port,
                                request->target == PEER_TO_ADDRESS ? &request->address : NULL);
}

/* Another workload has an address of its own. A health check or a joined sandbox is local. */
static struct address address_of_client(const struct peer_request *request,
                                        const struct socket *server) {
    if (request->target == PEER_FROM_WORKLOAD) {
        return request->address;
    }
    bool is_exact = request->target == PEER_TO_ADDRESS;
    return address_loopback(address_is_v4(is_exact ? &request->address : &server->local));
}

void peer_client_admit(const struct peer_client *client) {
    uint32_t listener = find_requested(&client->request);
    uint32_t outcome = side_bits(client->endpoint, SIDE_CLOSED);
    if (listener) {
        const struct socket *server = socket_at(listener);
        struct address peer = address_at_port(address_of_client(&client->request, server),
                                              socket_next_ephemeral_port());
        adopt_arrival(&(struct arrival){client->endpoint, client->generation, peer}, server);
        socket_at(client->endpoint)->name = server->name;
        socket_at(client->endpoint)->peer_pid = 0; /* as for any process outside the namespace */
        socket_at(client->endpoint)->leaves_sandbox = true;
        socket_at(client->endpoint)->is_from_host = client->is_from_host;
        socket_at(client->endpoint)->host_client = client->user;
        enqueue(listener, client->endpoint);
        endpoint_raise(listener, &current_thread()->wakeups);
        outcome = CHANNEL_ESTABLISHED;
    }
    channel_mark(client->endpoint, client->generation, outcome);
    endpoint_raise(peer_of(client->endpoint), &current_thread()->wakeups);
}

uint32_t listener_take_client(uint32_t listener) {
    uint32_t client = dequeue(listener);
    for (int i = 0; !client && i < MAX_PUBLISHED && shared->published[i].port; i++) {
        if (is_sole_listener(&shared->published[i], listener)) {
            client = take_arrival(&shared->published[i], listener);
        }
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
        socket_unbind(endpoint);
    }
    bool aborts = aborts_on_close(socket) || ring_used(endpoint) > 0;
    return socket->settings.type != SOCK_DGRAM && aborts ? CHANNEL_RESET : 0;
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
        socket_link_to_port(endpoint);
        socket_update_published(socket->local.port);
    }
    if (socket->queued_on) {
        enqueue(socket->queued_on, endpoint);
    }
}
