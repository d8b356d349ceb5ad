/* The backend of `mode: proxy`: the host kernel's sockets. */
#include "services/net/net.h"

#include "services/events.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union host_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static struct address address_from_host(const union host_address *host) {
    struct address address = {.port = ntohs(host->v4.sin_port)};
    if (host->any.sa_family == AF_INET6) {
        memcpy(address.bytes, &host->v6.sin6_addr, sizeof address.bytes);
    } else {
        address.bytes[10] = 0xff;
        address.bytes[11] = 0xff;
        memcpy(&address.bytes[12], &host->v4.sin_addr, sizeof host->v4.sin_addr);
    }
    return address;
}

int backend_accept(int listener, uint32_t index, struct address *peer) {
    union host_address host = {.v6 = {0}};
    socklen_t size = sizeof host;
    int fd = accept4(listener, &host.any, &size, SOCK_NONBLOCK);
    if (fd < 0) {
        return -errno;
    }
    int error = events_control(EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET,
                               (struct event_tag){NET_EVENT_CONNECTION, index});
    if (error) {
        close(fd);
        return error;
    }
    *peer = address_from_host(&host);
    return fd;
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
