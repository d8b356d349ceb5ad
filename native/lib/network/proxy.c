/* The backend of `mode: proxy`: the host kernel's sockets. */
#include "lib/network/backend.h"

#include "lib/network/kernel_socket.h"
#include "lib/network/local_sockets.h"
#include "lib/service/service.h"

#include <errno.h>
#include <stddef.h>
#include <sys/socket.h>
#include <unistd.h>

/* Takes a new socket or -errno, and returns the same or another failure. */
static int watch(int fd, uint32_t events, struct event_tag tag) {
    int error = fd < 0 ? fd : events_control(EPOLL_CTL_ADD, fd, events, tag);
    if (error && fd >= 0) {
        close(fd);
    }
    return error ? error : fd;
}

static int proxy_accept(int listener, uint32_t index, struct address *peer) {
    int fd = socket_accept(listener, peer);
    if (fd >= 0 && !address_is_wildcard(peer)) { /* It is a TCP socket. */
        socket_reset_on_close(fd, true);
    }
    return watch(fd, stream_events, (struct event_tag){NET_EVENT_CONNECTION, index});
}

static int proxy_open_stream(const struct address *peer, enum net_event event, uint32_t index) {
    int fd = watch(socket_open(peer, SOCK_STREAM), stream_events, (struct event_tag){event, index});
    if (fd >= 0) {
        socket_tune_for_relay(fd);
        socket_reset_on_close(fd, true);
    }
    return fd;
}

static int proxy_connect(int connection, const struct address *peer) {
    union host_address host;
    socklen_t size = host_address_from(peer, &host);
    if (connect(connection, &host.any, size) == 0 || errno == EISCONN) {
        return 0;
    }
    return errno == EALREADY ? -EINPROGRESS : -errno;
}

int backend_adopt_local(int fd, uint32_t index) {
    return watch(fd, stream_events, (struct event_tag){NET_EVENT_CONNECTION, index});
}

int backend_connect_local(const char *path, uint32_t index) {
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0) {
        return -errno;
    }
    if (local_socket_connect(fd, path) < 0) {
        int error = errno;
        close(fd);
        return -error;
    }
    return backend_adopt_local(fd, index);
}

static int proxy_open_datagrams(const struct address *peer, enum net_event event, uint32_t index) {
    int fd = watch(socket_open(peer, SOCK_DGRAM), EPOLLIN, (struct event_tag){event, index});
    int error = fd < 0 ? 0 : proxy_connect(fd, peer);
    if (error) {
        close(fd);
    }
    return error ? error : fd;
}

/* The launcher has asked for IP_PKTINFO or IPV6_PKTINFO, and for no other control message. */
struct addressed_message {
    struct msghdr header;
    struct iovec part;
    union host_address peer;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

static struct cmsghdr *prepare(struct addressed_message *message, struct span bytes) {
    memset(message, 0, sizeof *message);
    message->part = (struct iovec){bytes.bytes, bytes.size};
    message->header = (struct msghdr){
        .msg_name = &message->peer,
        .msg_namelen = sizeof message->peer,
        .msg_iov = &message->part,
        .msg_iovlen = 1,
        .msg_control = message->control,
        .msg_controllen = sizeof message->control,
    };
    return (struct cmsghdr *)message->control;
}

static uint8_t *own_address_in(struct cmsghdr *control, bool v4) {
    return CMSG_DATA(control) + (v4 ? offsetof(struct in_pktinfo, ipi_spec_dst)
                                    : offsetof(struct in6_pktinfo, ipi6_addr));
}

static long proxy_receive_from(int socket, struct span space, struct address *peer,
                               struct address *own) {
    struct addressed_message message;
    struct cmsghdr *control = prepare(&message, space);
    long size = recvmsg(socket, &message.header, 0);
    if (size < 0) {
        return -errno;
    }
    *peer = address_from_host(&message.peer);
    bool v4 = address_is_v4(peer);
    size_t skip = v4 ? V4_OFFSET : 0;
    *own = address_wildcard(v4);
    memcpy(own->bytes + skip, own_address_in(control, v4), sizeof own->bytes - skip);
    return size;
}

static long proxy_send_to(int socket, struct span data, const struct address *peer,
                          const struct address *own) {
    struct addressed_message message;
    struct cmsghdr *control = prepare(&message, data);
    bool v4 = address_is_v4(peer);
    size_t skip = v4 ? V4_OFFSET : 0;
    control->cmsg_level = v4 ? IPPROTO_IP : IPPROTO_IPV6;
    control->cmsg_type = v4 ? IP_PKTINFO : IPV6_PKTINFO;
    control->cmsg_len = CMSG_LEN(v4 ? sizeof(struct in_pktinfo) : sizeof(struct in6_pktinfo));
    memcpy(own_address_in(control, v4), own->bytes + skip, sizeof own->bytes - skip);
    message.header.msg_controllen = control->cmsg_len;
    message.header.msg_namelen = host_address_from(peer, &message.peer);
    long size = sendmsg(socket, &message.header, 0);
    return size < 0 ? -errno : size;
}

static long proxy_receive(int connection, struct span space) {
    long size = read(connection, space.bytes, space.size);
    return size < 0 ? -errno : size;
}

static long proxy_send(int connection, struct span data) {
    long size = write(connection, data.bytes, data.size);
    return size < 0 ? -errno : size;
}

static void proxy_finish_sending(int connection) {
    shutdown(connection, SHUT_WR);
}

static void proxy_close(int connection) {
    close(connection);
}

static void proxy_close_in_order(int connection) {
    socket_reset_on_close(connection, false);
    close(connection);
}

static int proxy_listen(uint32_t port_index, int bound_socket) {
    bool is_tcp = plan->ports[port_index].protocol == PROTOCOL_TCP;
    events_must_watch(
        bound_socket, is_tcp ? EPOLLIN | EPOLLET : EPOLLIN,
        (struct event_tag){is_tcp ? NET_EVENT_CLIENT : NET_EVENT_DATAGRAM, port_index});
    return bound_socket;
}

static int proxy_wait(struct epoll_event *events, int capacity, int timeout) {
    return epoll_wait(event_set, events, capacity, timeout);
}

const struct net_backend proxy_backend = {
    .listen = proxy_listen,
    .accept = proxy_accept,
    .open_stream = proxy_open_stream,
    .connect = proxy_connect,
    .open_datagrams = proxy_open_datagrams,
    .receive_from = proxy_receive_from,
    .send_to = proxy_send_to,
    .receive = proxy_receive,
    .send = proxy_send,
    .finish_sending = proxy_finish_sending,
    .close = proxy_close,
    .close_in_order = proxy_close_in_order,
    .wait = proxy_wait,
};
