/* connect: to the private loopback, or through net to the outside. */
#include "files/paths.h"
#include "net/sockets.h"
#include "requests.h"

#include <netinet/in.h>
#include <sys/un.h>

/* Nothing can listen on a name, so all that is left to learn is whether the name exists. */
static long connect_by_name(guest_ptr bytes, int size) {
    char given[sizeof(struct sockaddr_un) + 1] = {0};
    const char *name = given + offsetof(struct sockaddr_un, sun_path);
    if (size <= (int)sizeof(sa_family_t) || (size_t)size > sizeof(struct sockaddr_un)) {
        return -EINVAL;
    }
    if (copy_in(given, bytes, (size_t)size) < 0) {
        return -EFAULT;
    }
    if (!name[0]) {
        return -ECONNREFUSED;
    }
    DECLARE_PATH(path);
    struct file_status status = {0};
    long result = path_take(&path, AT_FDCWD, (guest_ptr)name, 0);
    result = result < 0 ? result : path_status(&path, 0, &status);
    if (S_ISSOCK(status.mode) && result == 0) {
        return unsupported("named Unix sockets", -ECONNREFUSED);
    }
    return result < 0 ? result : -ECONNREFUSED;
}

/* The host's own address is none of the guest's business, so it sees a link-local stand-in. */
static struct address source_for(const struct address *peer) {
    bool v4 = address_is_v4(peer);
    if (address_is_loopback(peer)) {
        return address_loopback(v4);
    }
    return v4 ? address_v4(169, 254, 1, 1) : (struct address){.bytes = {0xfe, 0x80, [15] = 1}};
}

/* getaddrinfo sorts its results by which of them this accepts. IPv4 works on more hosts. */
static long connect_datagrams(struct socket *socket, struct address peer) {
    if (!address_is_loopback(&peer) && !address_is_v4(&peer)) {
        return -ENETUNREACH;
    }
    socket->peer = peer;
    socket->local = address_at_port(source_for(&peer), socket->local.port);
    return 0;
}

/* With the lock held. */
static long start_connecting(uint32_t endpoint, struct address peer) {
    struct socket *socket = socket_at(endpoint);
    if (!socket->is_bound && socket_bind(endpoint, source_for(&peer)) < 0) {
        return -EADDRNOTAVAIL;
    }
    if (address_is_wildcard(&socket->local)) {
        socket->local = address_at_port(source_for(&peer), socket->local.port);
    }
    socket->peer = peer;
    socket->connect_unreported = true;
    if (!address_is_loopback(&peer)) {
        socket_dial(endpoint, peer, false);
        socket->state = SOCKET_CONNECTING;
    } else if (!socket_connect(endpoint)) {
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
        tables_unlock();
    }
    return result;
}

static long check_route(const struct socket *socket, struct address *peer) {
    if (address_is_wildcard(peer)) {
        *peer = address_at_port(address_loopback(address_is_v4(peer)), peer->port);
    }
    if (socket->settings.family == AF_INET6 && address_is_v4(peer) &&
        socket_option(socket, IPPROTO_IPV6, IPV6_V6ONLY)) {
        return -ENETUNREACH;
    }
    if (address_is_loopback(peer) || shared->boot.has_egress) {
        return 0;
    }
    char text[64];
    address_format(peer, text, sizeof text);
    report(socket->settings.type == SOCK_STREAM ? REPORT_NO_ROUTE : REPORT_UNSUPPORTED,
           socket->settings.type == SOCK_STREAM ? text : "datagrams other than DNS queries");
    return -ENETUNREACH;
}

long sys_connect(int fd, guest_ptr bytes, int size) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    if (result < 0) {
        return result;
    }
    struct socket *socket = socket_at(description->endpoint);
    if (socket->settings.family == AF_UNIX) {
        return socket->state == SOCKET_CONNECTED ? -EISCONN : connect_by_name(bytes, size);
    }
    struct address peer;
    result = address_read(socket->settings.family, bytes, size, &peer);
    result = result < 0 ? result : check_route(socket, &peer);
    if (result < 0) {
        return result;
    }
    return socket->settings.type == SOCK_STREAM ? connect_stream(description, peer)
                                                : connect_datagrams(socket, peer);
}
