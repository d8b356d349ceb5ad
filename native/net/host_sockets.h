/* What fs has offered for each channel: see lib/service/socket_offers.h. */
#pragma once

#include "ipc/channel.h"

struct offered_socket {
    int fd;
    int type; /* 0 if there is none */
};

void host_sockets_setup(int offers_fd);
void host_sockets_take_offers(void);

/* Connects to the stream socket that was offered for the channel. Returns as backend_accept. */
int host_socket_dial(uint32_t index);

/*
 * Sends one datagram to the socket that was offered for the channel, or with NULL only finds out
 * whether it could. The offer stays. Returns 0 or -errno, which is -EAGAIN if that socket is full.
 */
int host_socket_send(uint32_t index, const struct span *datagram);

/* The socket that fs has bound for the channel, which the caller then owns. */
struct offered_socket host_socket_take_bound(uint32_t index);
