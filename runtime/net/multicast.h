/*
 * Multicast on the loopback. A socket joins a group there, and gets a copy of each datagram that
 * is sent to the group through that interface. As in Linux, the loopback routes only IPv4 groups.
 */
#pragma once

#include "net/sockets.h"

static inline bool address_is_multicast(const struct address *address) {
    return address_is_v4(address) ? address->bytes[V4_OFFSET] >> 4 == 0xe
                                  : address->bytes[0] == 0xff;
}

/* Joins, leaves or chooses the interface. Gives -ENOPROTOOPT for any other option. */
long multicast_set_option(uint32_t endpoint, int level, int name, guest_ptr value, int size);

/* Whether the target is a group, and the socket sends to groups through the loopback. */
bool multicast_stays_inside(const struct socket *socket, const struct address *target);

/* The address that the socket's datagrams to such a group come from, without a port. */
struct address multicast_source(const struct socket *socket);

/* With the lock held. Returns 0 or -EFAULT. */
long multicast_deliver(int protocol, const struct origin *origin, const struct transfer *payload);
