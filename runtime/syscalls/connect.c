/* connect: to the private loopback, or through net to the outside. */
#include "complaints.h"
#include "net/host_unix.h"
#include "net/interfaces.h"
#include "net/multicast.h"
#include "net/sockets.h"
#include "net/switched.h"
#include "requests.h"
#include "text.h"

#include <netinet/in.h>

/* With the lock held. */
static long connect_to_name(uint32_t endpoint, const struct unix_name *name) {
    struct socket *socket = socket_at(endpoint);
    long target = socket_find_unix(name, socket->settings.type);
    if (target < 0) {
        return target;
    }
    if (socket->settings.type == SOCK_DGRAM) {
        socket->peer_name = socket_at((uint32_t)target)->name;
        socket->leaves_sandbox = false;
        socket->state = SOCKET_UNCONNECTED; /* If it was one of a pair, it sends elsewhere now. */
        return 0;
    }
    if (socket_at((uint32_t)target)->state != SOCKET_LISTENING) {
        return -ECONNREFUSED;
    }
    if (socket->state != SOCKET_UNCONNECTED) {
        return socket->state == SOCKET_CONNECTED ? -EISCONN : -EINVAL;
    }
    socket_connect(endpoint, (uint32_t)target);
    endpoint_raise(endpoint, &current_thread()->wakeups);
    return 0;
}

/* With the lock held. Gives the socket an address from which `peer` can be reached. */
static long aim(uint32_t endpoint, struct address peer) {
    struct socket *socket = socket_at(endpoint);
    struct address source = multicast_stays_inside(socket, &peer) ? multicast_source(socket)
                                                                  : address_source_for(&peer);
    if (!socket->is_bound && socket_bind(endpoint, source) < 0) {
        return -EADDRNOTAVAIL;
    }
    if (address_is_wildcard(&socket->local)) {
        socket->local = address_at_port(source, socket->local.port);
    }
    socket->peer = peer;
    return 0;
}

/*
 * Connecting sends nothing, so it is no violation. getaddrinfo sorts its results by which of them
 * this accepts, and IPv4 works on more hosts, so IPv6 is accepted only where UDP may really go.
 */
static long connect_datagrams(uint32_t endpoint, struct address peer) {
    uint16_t port = socket_at(endpoint)->local.port;
    if (!address_is_own(&peer) && !address_is_v4(&peer) && !udp_port_is_published(port) &&
        socket_ask_route(DIAL_DATAGRAMS_QUIETLY, port, &peer) < 0) {
        return -ENETUNREACH;
    }
    tables_lock();
    if (!address_same(&socket_at(endpoint)->peer, &peer)) {
        switched_end_datagrams(endpoint);
    }
    long result = aim(endpoint, peer);
    tables_unlock();
    return result;
}

/* Connecting a datagram socket to AF_UNSPEC undoes its connection. */
static bool disconnects(uint32_t endpoint, guest_ptr bytes, int size) {
    struct socket *socket = socket_at(endpoint);
    sa_family_t family;
    if (socket->settings.type != SOCK_DGRAM || size < (int)sizeof family ||
        copy_in(&family, bytes, sizeof family) < 0 || family != AF_UNSPEC) {
        return false;
    }
    tables_lock();
    switched_end_datagrams(endpoint);
    socket->peer = (struct address){0};
    socket->peer_name.size = 0;
    socket->leaves_sandbox = false;
    socket->state = SOCKET_UNCONNECTED;
    if (socket->settings.family != AF_UNIX && socket->is_bound && !socket->chose_port) {
        socket_unbind(endpoint);
        socket->local = address_wildcard(socket->settings.family == AF_INET);
    }
    tables_unlock();
    return true;
}

/* In a sandbox that joins a loopback, a name server there comes first, except at one address. */
static bool leads_to_resolver(const struct address *peer) {
    struct address resolver = address_of_resolver();
    return shared->boot.has_egress && peer->port == DNS_PORT &&
           (!shared->net.joins || address_same(peer, &resolver));
}

static bool leads_to_host(const struct address *peer) {
    for (int i = 0; i < MAX_HOSTS_PORTS && shared->net.hosts_ports[i]; i++) {
        if (shared->net.hosts_ports[i] == peer->port) {
            return address_is_loopback(peer);
        }
    }
    return false;
}

/* With the lock held. */
static long start_connecting(uint32_t endpoint, struct address peer) {
    struct socket *socket = socket_at(endpoint);
    if (aim(endpoint, peer) < 0) {
        return -EADDRNOTAVAIL;
    }
    uint32_t listener = socket_find_listener(peer.port, &peer);
    socket->connect_unreported = true;
    if (!address_is_own(&peer)) {
        socket_dial(endpoint, &(struct dial){.kind = DIAL_ADDRESS, .peer = peer});
        socket->state = SOCKET_CONNECTING;
    } else if (listener) {
        complaints_note_reached_port(peer.port);
        socket_connect(endpoint, listener);
    } else if (leads_to_resolver(&peer)) {
        socket_dial(endpoint, &(struct dial){.kind = DIAL_RESOLVER});
        socket->state = SOCKET_CONNECTING;
    } else if (shared->net.joins) {
        struct peer_request request = {.target = PEER_TO_ADDRESS, .address = peer};
        socket_dial(endpoint, &(struct dial){.kind = DIAL_JOINED, .request = request});
        socket->state = SOCKET_CONNECTING;
    } else if (leads_to_host(&peer)) {
        struct address host = address_at_port(address_of_host(), peer.port);
        socket_dial(endpoint, &(struct dial){.kind = DIAL_ADDRESS, .peer = host});
        socket->state = SOCKET_CONNECTING;
    } else {
        complaints_note_refused_port(peer.port);
        socket->connect_error = ECONNREFUSED;
        socket->state = SOCKET_REFUSED;
    }
    endpoint_raise(endpoint, &current_thread()->wakeups);
    return 0;
}

/* With the lock held. After a failure the socket can try again. */
static long take_outcome(uint32_t endpoint) {
    struct socket *socket = socket_at(endpoint);
    bool unreported = socket->connect_unreported;
    socket->connect_unreported = false;
    if (socket->state != SOCKET_REFUSED) {
        return unreported ? 0 : -EISCONN;
    }
    int error = socket_take_error(endpoint);
    socket->state = SOCKET_UNCONNECTED;
    socket->leaves_sandbox = false;
    socket->error_reported = false;
    return error ? -error : -ECONNABORTED;
}

/* The loopback answers at once, but a non-blocking caller hears of it later, as in Linux. */
static long connect_stream(const struct description *description, struct address peer) {
    uint32_t endpoint = description->endpoint;
    tables_lock();
    bool starts = socket_at(endpoint)->state == SOCKET_UNCONNECTED;
    long result = starts ? start_connecting(endpoint, peer) : 0;
    tables_unlock();
    if (result < 0 || (starts && is_nonblocking(description))) {
        return result < 0 ? result : -EINPROGRESS;
    }
    result = socket_await_connection(description, 0);
    if (result == -EAGAIN) {
        return starts ? -EINPROGRESS : -EALREADY;
    }
    if (result == 0) {
        tables_lock();
        result = take_outcome(endpoint);
        switched_take(description);
        tables_unlock();
    }
    return result;
}

/* A Unix connect does not go on in the background, so even a non-blocking one waits for net. */
static long await_unix(const struct description *description) {
    long result = socket_await_net(description->endpoint);
    if (result < 0) {
        return is_nonblocking(description) ? -EINPROGRESS : result;
    }
    tables_lock();
    result = take_outcome(description->endpoint);
    tables_unlock();
    return result;
}

static long dial_unix(const struct description *description, const struct unix_name *name,
                      const struct dial *dial) {
    struct socket *socket = socket_at(description->endpoint);
    tables_lock();
    if (socket->state == SOCKET_UNCONNECTED) {
        socket->peer_name = *name;
        socket->leaves_sandbox = true;
        socket->connect_unreported = true;
        socket_dial(description->endpoint, dial);
        socket->state = SOCKET_CONNECTING;
    }
    tables_unlock();
    return socket->state == SOCKET_LISTENING ? -EINVAL : await_unix(description);
}

static long dial_joined_workload(const struct description *description,
                                 const struct unix_name *name) {
    struct dial dial = {.kind = DIAL_JOINED, .request = unix_name_request(name)};
    return dial_unix(description, name, &dial);
}

/* For a name that no socket of this sandbox has. */
static long connect_unix_outside(const struct description *description,
                                 const struct unix_name *name) {
    if (socket_at(description->endpoint)->settings.type == SOCK_DGRAM) {
        return host_unix_connect(description->endpoint, name);
    }
    bool is_stream = socket_at(description->endpoint)->settings.type == SOCK_STREAM;
    long result =
        is_stream && shared->net.joins ? dial_joined_workload(description, name) : -ECONNREFUSED;
    if (result != -ECONNREFUSED) {
        return result;
    }
    result = unix_name_offer(name, description->endpoint);
    if (result < 0 || !is_stream) {
        return result < 0 ? result
                          : unsupported("the host's SOCK_SEQPACKET sockets", -ECONNREFUSED);
    }
    return dial_unix(description, name, &(struct dial){.kind = DIAL_HOST_SOCKET});
}

/* Even after a shutdown, net has the channel of a listener that is bound on the host. */
static bool has_listened_on_host(uint32_t endpoint) {
    const struct socket *socket = socket_at(endpoint);
    return socket->settings.type == SOCK_STREAM && socket->state == SOCKET_UNCONNECTED &&
           is_with_net(end_state(endpoint));
}

static long connect_unix(const struct description *description, guest_ptr bytes, int size) {
    if (has_listened_on_host(description->endpoint)) {
        return -EINVAL;
    }
    struct unix_name name;
    long result = unix_name_read(bytes, size, &name);
    result = result < 0 ? result : unix_name_look_up(&name);
    if (result < 0) {
        return result;
    }
    tables_lock();
    bool is_outside =
        socket_find_unix(&name, socket_at(description->endpoint)->settings.type) == -ECONNREFUSED;
    result = is_outside ? 0 : connect_to_name(description->endpoint, &name);
    tables_unlock();
    return is_outside ? connect_unix_outside(description, &name) : result;
}

static long check_route(const struct socket *socket, struct address *peer) {
    if (socket_is_ping(socket)) {
        return ping_check_route(socket, peer);
    }
    if (address_is_wildcard(peer)) {
        *peer = address_at_port(address_loopback(address_is_v4(peer)), peer->port);
    }
    if (socket->settings.family == AF_INET6 && address_is_v4(peer) &&
        socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY)) {
        return -ENETUNREACH;
    }
    bool may_be_client = socket_is_udp(socket) && udp_port_is_published(socket->local.port);
    bool is_inside = address_is_own(peer) || multicast_stays_inside(socket, peer);
    return is_inside || shared->boot.has_egress || may_be_client
               ? 0
               : socket_refuse_route(socket, peer);
}

long sys_connect(int fd, guest_ptr bytes, int size) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    if (result < 0) {
        return result;
    }
    struct socket *socket = socket_at(description->endpoint);
    if (disconnects(description->endpoint, bytes, size)) {
        return 0;
    }
    if (socket->settings.family == AF_UNIX) {
        return connect_unix(description, bytes, size);
    }
    if (socket->settings.family == AF_NETLINK) {
        return netlink_check_destination(bytes, size);
    }
    struct address peer;
    result = address_read(socket->settings.family, bytes, size, &peer);
    result = result < 0 ? result : check_route(socket, &peer);
    if (result < 0) {
        return result;
    }
    socket->first_number = (uint16_t)fd;
    return socket->settings.type == SOCK_STREAM ? connect_stream(description, peer)
                                                : connect_datagrams(description->endpoint, peer);
}
