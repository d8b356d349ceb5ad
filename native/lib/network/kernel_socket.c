#include "lib/network/kernel_socket.h"

#include <errno.h>
#include <netinet/tcp.h>

enum {
    KEEPALIVE_IDLE_SECONDS = 60
};

int socket_open(const struct address *peer, int type) {
    int fd = socket(family_of(peer), type | SOCK_NONBLOCK, 0);
    if (fd < 0) {
        return errno == EAFNOSUPPORT ? -ENETUNREACH : -errno;
    }
    return fd;
}

int socket_accept(int listener, struct address *peer) {
    union host_address host = {.v6 = {0}};
    int fd = accept4(listener, &host.any, &(socklen_t){sizeof host}, SOCK_NONBLOCK);
    *peer = host.any.sa_family == AF_UNIX ? address_wildcard(true) : address_from_host(&host);
    return fd < 0 ? -errno : fd;
}

int socket_set(int socket, int level, int option, int value) {
    return setsockopt(socket, level, option, &value, sizeof value) < 0 ? -errno : 0;
}

int socket_disconnect(int socket) {
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    return connect(socket, &nowhere, sizeof nowhere) < 0 ? -errno : 0;
}

void socket_tune_for_relay(int socket) {
    socket_set(socket, IPPROTO_TCP, TCP_NODELAY, 1); /* The sender has grouped its bytes already. */
    /* Or a workload would wait for ever on a peer that has vanished, whatever it had asked for. */
    socket_set(socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS);
    socket_set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

void socket_reset_on_close(int socket, bool resets) {
    const struct linger no_time = {.l_onoff = resets};
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &no_time, sizeof no_time);
}
