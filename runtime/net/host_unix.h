/*
 * Unix sockets that the host can reach, and datagrams for those of the host. Fs binds such a socket
 * on the host too, and net serves it for as long as the socket's own channel is open: see
 * native/net/bound_sockets.h. A datagram for the host goes to net on a channel of its own.
 */
#pragma once

#include "net/sockets.h"

/* Lets the host in, if fs has bound the socket. It waits for net, so the lock must not be held. */
long host_unix_open(uint32_t endpoint);

/* Connects a datagram socket to the host's socket of this name. */
long host_unix_connect(uint32_t endpoint, const struct unix_name *name);

/* For a datagram that no socket of the sandbox takes. Returns its size or an error. */
long host_unix_send(const struct description *description, struct transfer *transfer);

/* The size of the next datagram that has come from the host, or -1. */
long host_unix_next_size(uint32_t endpoint);

/* With the lock held. Receives that datagram. */
long host_unix_receive(uint32_t endpoint, struct transfer *transfer);

/* Who the peer of a connection is, or with a `sender` other than 0 who has sent a message. */
struct ucred socket_peer_credentials(const struct socket *socket, int sender);
