/* Making, naming and ending sockets. */
#include "net/sockets.h"

#include "net/host_unix.h"
#include "net/interfaces.h"
#include "net/multicast.h"
#include "net/switched.h"
#include "requests.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <poll.h>

enum {
    TYPE_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC,
    TYPE_MASK = 0xf,
};

/* Programs probe for families and protocols, so a missing one is not worth a message. */
static long check_kind(int family, int type, int protocol) {
    if (type & ~(TYPE_FLAGS | TYPE_MASK)) {
        return -EINVAL;
    }
    type &= TYPE_MASK;
    if (family == AF_UNIX) {
        return type == SOCK_STREAM || type == SOCK_DGRAM || type == SOCK_SEQPACKET
                   ? 0
                   : -ESOCKTNOSUPPORT;
    }
    if (family == AF_NETLINK) {
        if (type != SOCK_RAW && type != SOCK_DGRAM) {
            return -ESOCKTNOSUPPORT;
        }
        return protocol == NETLINK_ROUTE ? 0 : -EPROTONOSUPPORT;
    }
    if (family != AF_INET && family != AF_INET6) {
        return -EAFNOSUPPORT;
    }
    if (type == SOCK_RAW) {
        return protocol == 0 ? -EPROTONOSUPPORT
                             : unsupported_but_optional(REMEDY_HOST_ENGINE, "raw sockets", -EPERM);
    }
    if (type != SOCK_STREAM && type != SOCK_DGRAM) {
        return -ESOCKTNOSUPPORT;
    }
    if (type == SOCK_DGRAM && protocol == (family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6)) {
        return 0;
    }
    bool fits = type == SOCK_STREAM ? protocol == IPPROTO_TCP
                                    : protocol == IPPROTO_UDP || protocol == IPPROTO_UDPLITE;
    return protocol == 0 || fits ? 0 : -EPROTONOSUPPORT;
}

static uint8_t choose_protocol(int family, int type, int protocol) {
    if (family != AF_INET && family != AF_INET6) {
        return 0;
    }
    int usual = (type & TYPE_MASK) == SOCK_STREAM ? IPPROTO_TCP : IPPROTO_UDP;
    return (uint8_t)(protocol ? protocol : usual);
}

struct description *socket_create(int family, int type, int protocol) {
    bool is_raw = (type & TYPE_MASK) == SOCK_RAW;
    uint32_t endpoint = end_allocate(RING_SIZE);
    if (endpoint) {
        end_at(endpoint)->is_socket = true;
        *socket_at(endpoint) = (struct socket){
            .settings = {.family = (uint16_t)family,
                         .type = (uint16_t)(is_raw ? SOCK_DGRAM : type & TYPE_MASK),
                         .protocol = choose_protocol(family, type, protocol),
                         .is_raw = is_raw},
            .own_pid = current_process()->pid,
            .local = address_wildcard(family == AF_INET),
        };
    }
    return end_describe(endpoint, KIND_SOCKET, O_RDWR | (type & SOCK_NONBLOCK));
}

long sys_socket(int family, int type, int protocol) {
    long result = check_kind(family, type, protocol);
    if (result < 0) {
        return result;
    }
    tables_lock();
    AUTO_RELEASE struct description *description = socket_create(family, type, protocol);
    tables_unlock();
    return description ? descriptor_install(description, type & SOCK_CLOEXEC, 0) : -ENFILE;
}

long sys_socketpair(int family, int type, int protocol, guest_ptr numbers) {
    long result = check_kind(family, type, protocol);
    if (result < 0 || family != AF_UNIX) {
        return result < 0 ? result : -EOPNOTSUPP;
    }
    tables_lock();
    AUTO_RELEASE struct description *first = socket_create(family, type, protocol);
    if (first) {
        socket_make_peer(first->endpoint, &socket_at(first->endpoint)->settings);
    }
    AUTO_RELEASE struct description *second =
        first ? end_describe(peer_of(first->endpoint), KIND_SOCKET, first->flags) : NULL;
    result =
        second ? descriptor_install_pair(first, second, type & SOCK_CLOEXEC, numbers) : -ENFILE;
    tables_unlock();
    return result;
}

static long bind_unix(uint32_t endpoint, guest_ptr bytes, int size) {
    struct unix_name name;
    long result = unix_name_read(bytes, size, &name);
    if (result < 0 || socket_at(endpoint)->name.size > 0) {
        return result < 0 ? result : -EINVAL;
    }
    long created = unix_name_create(&name, endpoint);
    if (created < 0) {
        return created;
    }
    struct socket *socket = socket_at(endpoint);
    tables_lock();
    result = socket->is_bound ? -EINVAL : socket_bind_unix(endpoint, &name);
    socket->is_bound_on_host |= result == 0 && created == 1;
    tables_unlock();
    return result == 0 && socket->settings.type == SOCK_DGRAM ? host_unix_open(endpoint) : result;
}

static bool may_bind_to(const struct socket *socket, const struct address *address) {
    if (address_is_multicast(address)) {
        return socket_is_udp(socket) && !socket_is_ping(socket);
    }
    return address_is_wildcard(address) || address_is_own(address) ||
           socket_option(socket, IPPROTO_IP, IP_FREEBIND);
}

long sys_bind(int fd, guest_ptr bytes, int size) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    if (result < 0) {
        return result;
    }
    const struct socket *socket = socket_at(description->endpoint);
    if (socket->settings.family == AF_UNIX) {
        return bind_unix(description->endpoint, bytes, size);
    }
    if (socket->settings.family == AF_NETLINK) {
        return netlink_bind(socket_at(description->endpoint), bytes, size);
    }
    struct address address;
    result = address_read(socket->settings.family, bytes, size, &address);
    if (result < 0 || !may_bind_to(socket, &address)) {
        return result < 0 ? result : -EADDRNOTAVAIL;
    }
    tables_lock();
    bool named = socket->is_bound || socket->state == SOCKET_CONNECTED;
    struct address unbound = socket->local;
    result = named ? -EINVAL : socket_bind(description->endpoint, address);
    tables_unlock();
    if (result == 0 && socket_is_udp(socket) && (result = opened_ports_open(socket)) < 0) {
        tables_lock();
        socket_unbind(description->endpoint);
        socket_at(description->endpoint)->local = unbound;
        tables_unlock();
    }
    return result;
}

static long open_outside(uint32_t listener) {
    return socket_at(listener)->settings.family == AF_UNIX ? host_unix_open(listener)
                                                           : opened_ports_open(socket_at(listener));
}

/* The backlog is bounded only by the number of channels. */
long sys_listen(int fd) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    if (result == 0 && socket_at(description->endpoint)->settings.type == SOCK_DGRAM) {
        return -EOPNOTSUPP;
    }
    if (result == 0) {
        tables_lock();
        result = socket_listen(description->endpoint);
        tables_unlock();
    }
    if (result == 0 && (result = open_outside(description->endpoint)) < 0) {
        tables_lock();
        socket_stop_listening(description->endpoint);
        tables_unlock();
    }
    return result;
}

struct accept_call {
    uint32_t listener;
    int flags;
    struct description *client;
};

static long try_accept(void *context) {
    struct accept_call *call = context;
    long result = -EAGAIN;
    tables_lock();
    if (socket_at(call->listener)->state != SOCKET_LISTENING) {
        result = socket_at(call->listener)->settings.type == SOCK_DGRAM ? -EOPNOTSUPP : -EINVAL;
    } else if (!descriptor_is_available()) {
        result = -EMFILE;
    } else {
        uint32_t client = listener_take_client(call->listener);
        if (client) {
            call->client =
                end_describe(client, KIND_SOCKET, O_RDWR | (call->flags & SOCK_NONBLOCK));
            result = call->client ? 0 : -ENFILE;
        }
        if (call->client) {
            switched_take(call->client);
        }
    }
    tables_unlock();
    return result;
}

static long write_name(const struct socket *socket, bool of_peer, guest_ptr bytes,
                       guest_ptr size_address) {
    if (socket->settings.family == AF_UNIX) {
        return unix_name_write(of_peer ? &socket->peer_name : &socket->name, bytes, size_address);
    }
    if (socket->settings.family == AF_NETLINK) {
        return netlink_write_name(of_peer ? NULL : socket, bytes, size_address);
    }
    return address_write(socket->settings.family, of_peer ? &socket->peer : &socket->local, bytes,
                         size_address);
}

long sys_accept4(int fd, guest_ptr bytes, guest_ptr size_address, int flags) {
    AUTO_RELEASE struct description *listener = description_hold(fd);
    long result = listener && flags & ~TYPE_FLAGS ? -EINVAL : check_socket(listener);
    if (result < 0) {
        return result;
    }
    struct accept_call call = {.listener = listener->endpoint, .flags = flags};
    int64_t timeout = socket_at(call.listener)->settings.receive_timeout;
    result = attempt_or_wait(listener, 0, timeout, try_accept, &call);
    AUTO_RELEASE struct description *client = call.client;
    if (result == 0 && bytes) {
        result = write_name(socket_at(client->endpoint), true, bytes, size_address);
    }
    result = result < 0 ? result : descriptor_install(client, flags & SOCK_CLOEXEC, 0);
    if (result >= 0) {
        socket_at(client->endpoint)->first_number = (uint16_t)result;
    }
    return result;
}

long sys_accept(int fd, guest_ptr bytes, guest_ptr size_address) {
    return sys_accept4(fd, bytes, size_address, 0);
}

/* A TCP connection that was reset, or closed in both directions, no longer has a peer. */
static bool has_peer(const struct description *description) {
    uint32_t endpoint = description->endpoint;
    const struct socket *socket = socket_at(endpoint);
    if (is_switched(description)) {
        return socket_is_udp(socket) || !(switched_poll(description) & POLLHUP);
    }
    uint32_t state = end_state(endpoint);
    bool over = state & (CHANNEL_RESET | CHANNEL_BROKEN) ||
                (own_side_has(state, endpoint, SIDE_SHUT_WRITE) &&
                 other_side_has(state, endpoint, SIDE_SHUT_WRITE));
    if (socket->settings.type == SOCK_DGRAM && socket->state != SOCKET_CONNECTED) {
        return socket->settings.family == AF_NETLINK || socket->peer.port != 0 ||
               socket->peer_name.size > 0;
    }
    return socket_settle(endpoint) == SOCKET_CONNECTED &&
           (socket->settings.family == AF_UNIX || !over);
}

long sys_shutdown(int fd, unsigned how) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    if (result < 0 || how > SHUT_RDWR) {
        return result < 0 ? result : -EINVAL;
    }
    uint32_t endpoint = description->endpoint;
    if (socket_at(endpoint)->state == SOCKET_LISTENING) {
        tables_lock();
        if (how != SHUT_WR) {
            socket_stop_listening(endpoint);
        }
        tables_unlock();
        return 0;
    }
    /* A UDP socket may return to rings, which have to know too. */
    if (is_switched(description)) {
        result = switched_shutdown(description, how);
        if (!socket_is_udp(socket_at(endpoint))) {
            return result;
        }
    }
    if (!has_peer(description)) {
        return -ENOTCONN;
    }
    uint32_t bits = (how != SHUT_RD ? SIDE_SHUT_WRITE : 0) | (how != SHUT_WR ? SIDE_SHUT_READ : 0);
    end_mark(endpoint, side_bits(endpoint, bits));
    return 0;
}

static long get_name(int fd, bool of_peer, guest_ptr bytes, guest_ptr size_address) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    if (result < 0 || (of_peer && !has_peer(description))) {
        return result < 0 ? result : -ENOTCONN;
    }
    return write_name(socket_at(description->endpoint), of_peer, bytes, size_address);
}

long sys_getsockname(int fd, guest_ptr bytes, guest_ptr size_address) {
    return get_name(fd, false, bytes, size_address);
}

long sys_getpeername(int fd, guest_ptr bytes, guest_ptr size_address) {
    return get_name(fd, true, bytes, size_address);
}
