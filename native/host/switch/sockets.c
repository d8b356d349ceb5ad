#include "host/switch/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>

socklen_t address_for_family(const struct address *address, int family, union host_address *host) {
    socklen_t size = host_address_from(address, host);
    if (family == AF_INET) {
        return size;
    }
    host->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(address->port)};
    memcpy(&host->v6.sin6_addr, address->bytes, sizeof address->bytes);
    return sizeof host->v6;
}

int socket_get(int socket, int level, int option) {
    int value = 0;
    return getsockopt(socket, level, option, &value, &(socklen_t){sizeof value}) < 0 ? -errno
                                                                                     : value;
}

uint64_t socket_cookie(int socket) {
    uint64_t cookie = 0;
    getsockopt(socket, SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

int socket_tcp_state(int socket) {
    uint8_t state = TCP_CLOSE; /* the first field of struct tcp_info */
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &(socklen_t){sizeof state});
    return state;
}

bool socket_blocks(int socket) {
    return !(fcntl(socket, F_GETFL) & O_NONBLOCK);
}

struct address socket_own_address(int socket) {
    union host_address host = {.v6 = {0}};
    getsockname(socket, &host.any, &(socklen_t){sizeof host});
    return address_from_host(&host);
}

int socket_bind(int socket, int family, const struct address *address) {
    union host_address host;
    socklen_t size = address_for_family(address, family, &host);
    return bind(socket, &host.any, size) < 0 ? -errno : 0;
}

int socket_connect(int socket, int family, const struct address *address) {
    union host_address host;
    socklen_t size = address_for_family(address, family, &host);
    return connect(socket, &host.any, size) < 0 ? -errno : 0;
}

/* A workload that clears the flag again in between holds up nothing but its own calls. */
int socket_start_connecting(int socket, const struct guest_address *address) {
    int flags = fcntl(socket, F_GETFL);
    if (!(flags & O_NONBLOCK)) {
        fcntl(socket, F_SETFL, flags | O_NONBLOCK);
    }
    int result = connect(socket, &address->inet.any, address->size) < 0 ? -errno : 0;
    if (!(flags & O_NONBLOCK)) {
        fcntl(socket, F_SETFL, flags);
    }
    return result;
}

/* The kernel looks at the address only to start a connection, and this is of the wrong family. */
int socket_conclude(int socket, int family) {
    struct guest_address unusable = {.inet.any.sa_family = family == AF_INET ? AF_INET6 : AF_INET,
                                     .size = sizeof unusable.inet};
    int result = socket_start_connecting(socket, &unusable);
    return result == -EAFNOSUPPORT ? -EINVAL : result;
}
