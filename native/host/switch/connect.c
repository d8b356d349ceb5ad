/*
 * connect. A host socket is connected once, when only we hold it, to our own copy of an address
 * that the rules allow. After that nothing here gives it an address again.
 */
#include "host/switch/datagrams.h"
#include "host/switch/gateway.h"
#include "host/switch/hand_in.h"
#include "host/switch/inward.h"
#include "host/switch/netns.h"
#include "host/switch/outward.h"
#include "host/switch/resolver_listeners.h"
#include "host/switch/socket_calls.h"
#include "host/switch/sockets.h"
#include "host/switch/waits.h"
#include "lib/confine/descriptors.h"
#include "lib/network/egress.h"
#include "lib/network/outgoing.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stddef.h>

/* Returns false for what the kernel would refuse, or take as a request to disconnect. */
static bool parse_target(const struct guest_socket *socket, const struct guest_address *guest,
                         struct address *target) {
    int family = guest->inet.any.sa_family;
    size_t least =
        family == AF_INET ? sizeof guest->inet.v4 : offsetof(struct sockaddr_in6, sin6_scope_id);
    *target = address_from_host(&guest->inet);
    return family_is_inet(family) && guest->size >= least &&
           (family == socket->family || socket->protocol == IPPROTO_UDP);
}

static bool is_inside(const struct address *target) {
    return address_is_loopback(target) || address_is_wildcard(target) ||
           address_same_host(target, address_on_link()) ||
           address_same_host(target, address_of_workload(address_is_v4(target)));
}

/* What the workload has bound, with the gaps filled in as a connect through eth0 would. */
static struct address own_name(const struct guest_socket *old, const struct address *target) {
    struct address bound = socket_own_address(old->fd);
    if (old->netns == NETNS_WORKLOAD && !address_is_wildcard(&bound)) {
        return bound;
    }
    return address_at_port(address_of_workload(address_is_v4(target)),
                           old->netns == NETNS_WORKLOAD ? bound.port : 0);
}

static long hand_in(const struct call *call, const struct guest_socket *old,
                    const struct address *target, const struct address *peer) {
    AUTO_CLOSE int fresh = options_make_like(old, NETNS_HOST);
    int result = fresh < 0 ? fresh : socket_connect(fresh, old->family, peer);
    /* On the host's loopback the outcome is there already, and a failure needs no swap. */
    if (result == -EINPROGRESS && socket_blocks(old->fd)) {
        int outcome = socket_conclude(fresh, old->family);
        result = outcome == -EALREADY ? result : outcome;
    }
    if (result != 0 && result != -EINPROGRESS) {
        return result;
    }
    struct address own = own_name(old, target);
    names_remember(fresh, &own, target);
    int error = swap_socket(call, old->fd, fresh);
    return error ? error : wait_if_blocking(call, fresh, old->family, result);
}

/* The workload that this sandbox joins may be a name server, but not at the resolver's address. */
static bool leads_to_joined_workload(const struct address *target) {
    struct address resolver = address_of_resolver();
    return dials_joined_loopback && address_is_loopback(target) &&
           !inward_has_listened(target->port) && !address_same(target, &resolver);
}

/* The socket is inside and unconnected. `peer` is NULL for a target that is inside too. */
static long connect_from_inside(const struct call *call, const struct guest_socket *socket,
                                const struct guest_address *address, const struct address *peer) {
    struct address target = address_from_host(&address->inet);
    if (peer || leads_to_joined_workload(&target)) {
        return outward_dial(call, socket, address, peer);
    }
    if (resolver_listens_at(&target)) {
        datagrams_note_caller(call, &target);
    }
    listeners_sweep(target.port);
    return call_inside(call, socket, address);
}

/* A host socket whose connection has failed is tried again, at an address that it cannot serve. */
static long take_back(const struct call *call, const struct guest_socket *old,
                      const struct guest_address *address, const struct address *peer) {
    AUTO_CLOSE int fresh = options_make_like(old, NETNS_WORKLOAD);
    int error = fresh < 0 ? fresh : swap_socket(call, old->fd, fresh);
    struct guest_socket socket = {fresh, old->family, IPPROTO_TCP, NETNS_WORKLOAD};
    return error ? error : connect_from_inside(call, &socket, address, peer);
}

static bool route(const struct call *call, struct address *peer) {
    struct request_header caller = {0};
    if (!egress_allows(peer, PROTOCOL_TCP) || egress_may_reach_upstream(peer)) {
        caller = call_describe(call);
    }
    return egress_route(&caller, peer, PROTOCOL_TCP);
}

static long connect_afresh(const struct call *call, const struct guest_socket *socket,
                           const struct guest_address *address, const struct address *target) {
    struct address peer = *target;
    bool leaves = !is_inside(target);
    if (leaves && !route(call, &peer)) {
        return -ENETUNREACH;
    }
    if (leaves && hands_in_sockets && outgoing_is_direct(target)) {
        return hand_in(call, socket, target, &peer);
    }
    if (socket->netns == NETNS_HOST) {
        return take_back(call, socket, address, leaves ? &peer : NULL);
    }
    return connect_from_inside(call, socket, address, leaves ? &peer : NULL);
}

static long connect_stream(const struct call *call, const struct guest_socket *socket,
                           const struct guest_address *address) {
    struct address target;
    if (!parse_target(socket, address, &target)) {
        if (socket->netns == NETNS_WORKLOAD) {
            return call_inside(call, socket, address);
        }
        /* It can only come back through connect_afresh, so letting go does no harm. */
        bool lets_go = address->size >= sizeof(sa_family_t) && !address->inet.any.sa_family;
        return lets_go ? socket_disconnect(socket->fd) : -EAFNOSUPPORT;
    }
    int result = socket_conclude(socket->fd, socket->family);
    if (result != -EINVAL) {
        return wait_if_blocking(call, socket->fd, socket->family, result);
    }
    return connect_afresh(call, socket, address, &target);
}

long take_connect(const struct call *call, const struct guest_socket *socket,
                  const struct guest_address *address) {
    bool is_ours =
        socket->netns == NETNS_WORKLOAD || (socket->netns == NETNS_HOST && hands_in_sockets);
    if (socket->protocol == IPPROTO_TCP && is_ours) {
        return connect_stream(call, socket, address);
    }
    struct address target;
    if (socket->protocol == IPPROTO_UDP && parse_target(socket, address, &target)) {
        datagrams_note_caller(call, &target);
    }
    return call_inside(call, socket, address);
}
