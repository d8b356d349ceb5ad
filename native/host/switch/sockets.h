/* Operations on a socket, ours or a copy of the workload's. They return a value or -errno. */
#pragma once

#include "host/switch/netns.h"
#include "lib/network/kernel_socket.h"

/* Our copy of the socket that a call names. */
struct guest_socket {
    int fd;
    int family;
    int protocol; /* IPPROTO_TCP for MPTCP too */
    enum netns netns;
};

/* Our copy of the address that it passes. */
struct guest_address {
    union {
        union host_address inet;
        struct sockaddr_storage storage;
    };
    socklen_t size;
};

static inline bool family_is_inet(int family) {
    return family == AF_INET || family == AF_INET6;
}

/* As host_address_from, but for a socket of this family. */
socklen_t address_for_family(const struct address *address, int family, union host_address *host);

int socket_get(int socket, int level, int option);
uint64_t socket_cookie(int socket);
int socket_tcp_state(int socket);
bool socket_blocks(int socket);
struct address socket_own_address(int socket);
int socket_bind(int socket, int family, const struct address *address);
int socket_connect(int socket, int family, const struct address *address);

/* Connects a socket of the workload's without waiting, whether or not it blocks. */
int socket_start_connecting(int socket, const struct guest_address *address);

/*
 * What another connect would say, with no way to start a connection: 0, -EALREADY, -EISCONN, the
 * failure, or -EINVAL if the socket is free to be connected.
 */
int socket_conclude(int socket, int family);
