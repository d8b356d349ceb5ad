/* Which socket has which port or Unix name. */
#include "net/sockets.h"

#include <netinet/in.h>

bool socket_serves_v4_too(const struct socket *socket) {
    return address_is_wildcard(&socket->local) && !socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY);
}

bool socket_covers(const struct socket *socket, const struct address *target) {
    if (address_is_v4(&socket->local) == address_is_v4(target)) {
        return address_is_wildcard(&socket->local) || address_same_host(&socket->local, *target);
    }
    return address_is_v4(target) && socket_serves_v4_too(socket);
}

static bool both_set(const struct socket *first, const struct socket *second, int option) {
    return socket_option(first, SOL_SOCKET, option) && socket_option(second, SOL_SOCKET, option);
}

bool socket_port_is_taken(uint32_t endpoint) {
    const struct socket *socket = socket_at(endpoint);
    for (uint32_t other = tables()->ports[socket->local.port]; other;
         other = socket_at(other)->next_on_port) {
        const struct socket *bound = socket_at(other);
        bool may_share =
            both_set(socket, bound, SO_REUSEPORT) ||
            (both_set(socket, bound, SO_REUSEADDR) && bound->state != SOCKET_LISTENING);
        if (other != endpoint && !may_share &&
            bound->settings.protocol == socket->settings.protocol &&
            (socket_covers(bound, &socket->local) || socket_covers(socket, &bound->local))) {
            return true;
        }
    }
    return false;
}

uint16_t socket_next_ephemeral_port(void) {
    return (uint16_t)(FIRST_EPHEMERAL_PORT + tables()->next_port++ % EPHEMERAL_PORT_COUNT);
}

static uint16_t find_free_port(void) {
    for (int tried = 0; tried < EPHEMERAL_PORT_COUNT; tried++) {
        uint16_t port = socket_next_ephemeral_port();
        if (!tables()->ports[port]) {
            return port;
        }
    }
    return 0;
}

void socket_link_to_port(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    socket->next_on_port = tables()->ports[socket->local.port];
    tables()->ports[socket->local.port] = (uint16_t)endpoint;
}

long socket_bind(uint32_t endpoint, struct address address) {
    struct socket *socket = socket_at(endpoint);
    struct address unbound = socket->local;
    socket->chose_port = address.port != 0;
    address.port = address.port ? address.port : find_free_port();
    socket->local = address;
    if (address.port == 0 || socket_port_is_taken(endpoint)) {
        socket->local = unbound;
        return -EADDRINUSE;
    }
    socket->is_bound = true;
    socket_link_to_port(endpoint);
    return 0;
}

void socket_unbind(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    udp_release_port(socket);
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
    opened_ports_release(socket);
}

bool socket_address_is_served(int protocol, const struct address *target) {
    for (uint32_t other = tables()->ports[target->port]; other;
         other = socket_at(other)->next_on_port) {
        const struct socket *bound = socket_at(other);
        if (bound->settings.protocol == protocol && socket_covers(bound, target) &&
            (socket_is_udp(bound) || bound->state == SOCKET_LISTENING)) {
            return true;
        }
    }
    return false;
}

/* A specific address beats a wildcard. For any address at all, IPv4 does, as most clients use it.
 */
static int rank(const struct socket *bound, const struct address *target) {
    return 1 + (target ? !address_is_wildcard(&bound->local) : address_is_v4(&bound->local));
}

/* Equals, which SO_REUSEPORT allows, each get a share: `spread` picks among them. */
static uint32_t find_best(uint16_t port, int protocol, const struct address *target,
                          const struct address *source, uint32_t spread) {
    uint32_t found = 0;
    uint32_t equals = 0;
    int best = 0;
    for (uint32_t other = tables()->ports[port]; other; other = socket_at(other)->next_on_port) {
        const struct socket *bound = socket_at(other);
        bool accepts = source ? !bound->peer.port || (bound->peer.port == source->port &&
                                                      address_same_host(&bound->peer, *source))
                              : bound->state == SOCKET_LISTENING;
        if (bound->settings.protocol != protocol || !accepts ||
            (target && !socket_covers(bound, target)) || rank(bound, target) < best) {
            continue;
        }
        equals = rank(bound, target) > best ? 1 : equals + 1;
        best = rank(bound, target);
        found = (spread * 2654435761U * equals >> 16) % equals == 0 ? other : found;
    }
    return found;
}

uint32_t socket_find_listener(uint16_t port, const struct address *target) {
    return find_best(port, IPPROTO_TCP, target, NULL, tables()->next_port);
}

uint32_t socket_find_datagram_receiver(int protocol, uint16_t port, const struct address *target,
                                       const struct address *source) {
    return find_best(port, protocol, target, source, source->port);
}

long socket_find_unix(const struct unix_name *name, int type) {
    for (uint32_t other = tables()->ports[unix_name_chain(name)]; other;
         other = socket_at(other)->next_on_port) {
        const struct socket *bound = socket_at(other);
        bool same_type = bound->settings.type == type;
        /* Each type has its own abstract names. */
        if (bound->settings.family == AF_UNIX && unix_name_same(&bound->name, name) &&
            (same_type || unix_name_is_path(name))) {
            return same_type ? (long)other : -EPROTOTYPE;
        }
    }
    return -ECONNREFUSED;
}

/* A path's node is new, so a socket that has the same identity had a node that has been removed. */
long socket_bind_unix(uint32_t endpoint, const struct unix_name *name) {
    struct socket *socket = socket_at(endpoint);
    if (!unix_name_is_path(name) && socket_find_unix(name, socket->settings.type) > 0) {
        return -EADDRINUSE;
    }
    for (uint32_t other = tables()->ports[unix_name_chain(name)]; other;
         other = socket_at(other)->next_on_port) {
        if (unix_name_is_path(name) && unix_name_same(&socket_at(other)->name, name)) {
            socket_at(other)->name.file = (struct file_identity){0};
        }
    }
    socket->name = *name;
    socket->local.port = unix_name_chain(name);
    socket->is_bound = true;
    socket_link_to_port(endpoint);
    return 0;
}
