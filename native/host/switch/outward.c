/*
 * Outgoing connections that are relayed. The workload's own socket connects, to the address that it
 * asked for, so nothing about it changes. The gateway refuses its SYN, but a minimum TTL makes it
 * deaf to that while we connect outside. Then a socket of ours takes the peer's address and
 * connects back, with a TTL that is heard, and TCP joins the two as a simultaneous open.
 */
#include "host/switch/outward.h"

#include "host/switch/connections.h"
#include "host/switch/netns.h"
#include "host/switch/waits.h"
#include "lib/network/backend.h"
#include "lib/network/clock.h"
#include "lib/network/egress.h"
#include "lib/network/kernel_socket.h"
#include "lib/network/outgoing.h"
#include "lib/network/peer_sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    HIGHEST_TTL = 255,
    /* A socket that is left to hear a refusal does so when it repeats its SYN, a second later. */
    PEER_GRACE_MILLIS = 50,
};

static unsigned graces;

static struct address target_of(const struct connection *connection) {
    return address_from_host(&connection->out.address.inet);
}

static void set_minimum_ttl(const struct connection *connection, int limit) {
    struct address target = target_of(connection);
    bool v4 = address_is_v4(&target);
    socket_set(connection->out.socket.fd, v4 ? IPPROTO_IP : IPPROTO_IPV6,
               v4 ? IP_MINTTL : IPV6_MINHOPCOUNT, limit);
}

static bool is_on_peer_socket(const struct connection *connection) {
    return connection->relay.outer.kind == RELAY_SOCKET_PEER;
}

static void release_socket(struct connection *connection) {
    set_minimum_ttl(connection, connection->out.former_limit);
    close(connection->out.socket.fd);
}

static void answer_after_grace(struct connection *connection, long result) {
    if (connection->out.grace_ends) {
        connection->out.grace_ends = 0;
        graces--;
        call_answer(&connection->out.call, result);
    }
}

static void give_up(struct connection *connection, int error) {
    waits_fail(connection->out.socket.fd, error);
    release_socket(connection);
    answer_after_grace(connection, error);
    connection_abort(connection);
}

/* Returns whether the relay goes on. */
static bool start_workload(struct connection *connection) {
    const struct guest_socket *socket = &connection->out.socket;
    set_minimum_ttl(connection, HIGHEST_TTL);
    int result = socket_start_connecting(socket->fd, &connection->out.address);
    if (result != -EINPROGRESS) {
        give_up(connection, result);
        return false;
    }
    return true;
}

static void answer_workload(struct connection *connection) {
    const struct guest_socket *socket = &connection->out.socket;
    if (connection->out.grace_ends) {
        answer_after_grace(connection, wait_if_blocking(&connection->out.call, socket->fd,
                                                        socket->family, -EINPROGRESS));
    }
}

static void await_workload(struct connection *connection) {
    struct address target = target_of(connection);
    int result = socket_conclude(connection->inner.id, family_of(&target));
    if (result == 0) {
        set_minimum_ttl(connection, connection->out.former_limit);
        answer_workload(connection);
        close(connection->out.socket.fd);
        connection_start(connection);
    } else if (result == -EALREADY) {
        answer_workload(connection);
    } else {
        give_up(connection, -ECONNABORTED);
    }
}

static int connect_back(struct connection *connection) {
    struct address target = target_of(connection);
    struct address workload = socket_own_address(connection->out.socket.fd);
    int family = family_of(&target);
    enum netns netns = address_is_loopback(&target) ? NETNS_WORKLOAD : NETNS_GATEWAY;
    int fd = connection_adopt(connection, &connection->inner,
                              netns_socket(netns, family, SOCK_STREAM, 0));
    if (fd < 0) {
        return fd;
    }
    socket_set(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    socket_set(fd, IPPROTO_IP, IP_FREEBIND, 1);
    socket_set(fd, family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6,
               family == AF_INET ? IP_TTL : IPV6_UNICAST_HOPS, HIGHEST_TTL);
    int error = socket_bind(fd, family, &target);
    return error ? error : socket_connect(fd, family, &workload);
}

static void await_peer(struct connection *connection) {
    int result = outgoing_continue(&connection->relay, &connection->out.peer);
    if (result == -EINPROGRESS) {
        return;
    }
    if (result == 0 && connection->out.grace_ends && !start_workload(connection)) {
        return;
    }
    result = result ? result : connect_back(connection);
    if (result == -EINPROGRESS) {
        connection->prepare = await_workload;
        await_workload(connection);
    } else {
        give_up(connection, result);
    }
}

static void end_grace(struct connection *connection) {
    if (start_workload(connection)) {
        answer_workload(connection);
    }
}

/* Returns 0 or -errno. */
static int open_outer(struct connection *connection, const struct address *peer) {
    struct relay *relay = &connection->relay;
    struct address target = target_of(connection);
    if (!peer) {
        struct peer_request request = {.target = PEER_TO_ADDRESS, .address = target};
        return relay_adopt(relay, peer_socket_dial_joined(relay, request));
    }
    connection->out.peer = *peer;
    struct request_header caller = {0};
    if (egress_rests_on_name(&target)) {
        caller = call_describe(&connection->out.call);
    }
    return outgoing_open(relay, &target, peer, &caller);
}

static bool is_dialling(const struct connection *connection) {
    return connection->relay.is_open &&
           (connection->prepare == await_peer || connection->prepare == await_workload);
}

static bool is_in_grace(const struct connection *connection) {
    return is_dialling(connection) && connection->out.grace_ends;
}

long outward_dial(const struct call *call, const struct guest_socket *socket,
                  const struct guest_address *address, const struct address *peer) {
    struct connection *connection = connection_open();
    if (!connection) {
        return -ENOBUFS;
    }
    struct address target = address_from_host(&address->inet);
    connection->prepare = await_peer;
    connection->out.call = *call;
    connection->out.address = *address;
    connection->out.socket = *socket;
    connection->out.socket.fd = fcntl(socket->fd, F_DUPFD, 0);
    connection->out.former_limit = address_is_v4(&target)
                                       ? socket_get(socket->fd, IPPROTO_IP, IP_MINTTL)
                                       : socket_get(socket->fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT);
    connection->out.grace_ends = now_millis() + PEER_GRACE_MILLIS;
    graces++;
    int error = connection->out.socket.fd < 0 ? -ENOBUFS : open_outer(connection, peer);
    if (error) {
        give_up(connection, error);
        return CALL_IS_PENDING;
    }
    await_peer(connection);
    if (is_in_grace(connection) && !is_on_peer_socket(connection)) {
        await_peer(connection); /* On the host's loopback the outcome is there already. */
    }
    if (is_in_grace(connection) && !is_on_peer_socket(connection)) {
        end_grace(connection);
    }
    return CALL_IS_PENDING;
}

int outward_serve(void) {
    int soonest = -1;
    for (struct connection *connection = NULL;
         graces > 0 && (connection = connection_next(connection));) {
        int64_t left = is_in_grace(connection) ? connection->out.grace_ends - now_millis() : 0;
        if (left > 0) {
            soonest = events_sooner(soonest, (int)left);
        } else if (is_in_grace(connection)) {
            end_grace(connection);
        }
    }
    return soonest;
}

void outward_abandon(void) {
    for (struct connection *connection = NULL; (connection = connection_next(connection));) {
        if (connection->prepare == await_peer) {
            give_up(connection, -ECONNABORTED);
        }
    }
}
