/* The backend of `mode: proxy`: the host kernel's sockets. */
#include "services/net/net.h"

#include "services/events.h"
#include "services/net/host_address.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const uint32_t stream_events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET;

/* Takes what a call that makes a socket has returned. */
static int watch(int fd, uint32_t events, struct event_tag tag) {
    int error = fd < 0 ? -errno : events_control(EPOLL_CTL_ADD, fd, events, tag);
    if (error && fd >= 0) {
        close(fd);
    }
    return error ? error : fd;
}

int backend_accept(int listener, uint32_t index, struct address *peer) {
    union host_address host = {.v6 = {0}};
    socklen_t size = sizeof host;
    int fd = accept4(listener, &host.any, &size, SOCK_NONBLOCK);
    *peer = address_from_host(&host);
    return watch(fd, stream_events, (struct event_tag){NET_EVENT_CONNECTION, index});
}

static int make_socket(const struct address *peer, int type) {
    return socket(address_is_v4(peer) ? AF_INET : AF_INET6, type | SOCK_NONBLOCK, 0);
}

int backend_open_stream(const struct address *peer, uint32_t index) {
    int fd = watch(make_socket(peer, SOCK_STREAM), stream_events,
                   (struct event_tag){NET_EVENT_CONNECTION, index});
    int on = 1;
    if (fd >= 0) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    }
    return fd;
}

int backend_connect(int connection, const struct address *peer) {
    union host_address host;
    socklen_t size = host_address_from(peer, &host);
    if (connect(connection, &host.any, size) == 0 || errno == EISCONN) {
        return 0;
    }
    return errno == EALREADY ? -EINPROGRESS : -errno;
}

int backend_connect_local(const char *path, uint32_t index) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path) {
        return -ENAMETOOLONG;
    }
    memcpy(address.sun_path, path, strlen(path));
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        int error = errno;
        close(fd);
        return -error;
    }
    return watch(fd, stream_events, (struct event_tag){NET_EVENT_CONNECTION, index});
}

int backend_open_datagrams(const struct address *peer, uint32_t index) {
    int fd = watch(make_socket(peer, SOCK_DGRAM), EPOLLIN,
                   (struct event_tag){NET_EVENT_NAME_SERVER, index});
    int error = fd < 0 ? 0 : backend_connect(fd, peer);
    if (error) {
        close(fd);
    }
    return error ? error : fd;
}

long backend_receive(int connection, struct span space) {
    long size = read(connection, space.bytes, space.size);
    return size < 0 ? -errno : size;
}

long backend_send(int connection, struct span data) {
    long size = write(connection, data.bytes, data.size);
    return size < 0 ? -errno : size;
}

void backend_finish_sending(int connection) {
    shutdown(connection, SHUT_WR);
}

void backend_close(int connection) {
    close(connection);
}
