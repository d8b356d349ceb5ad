/*
 * Outgoing connections that are relayed. The workload's own socket connects, to the address that it
 * asked for, so nothing about it changes. The gateway refuses its SYN, but a minimum TTL makes it
 * deaf to that while we connect outside. Then a socket of ours takes the peer's address and
 * connects back, with a TTL that is heard, and TCP joins the two as a simultaneous open.
 */
#include "host/switch/parts.h"

#include "lib/network/sites/site_check.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    HIGHEST_TTL = 255,
    /* A socket that is left to hear a refusal does so when it repeats its SYN, a second later. */
    DOOR_GRACE_MILLIS = 50,
};

static unsigned graces;

static struct address target_of(const struct relay *relay) {
    return address_from_host(&relay->out.address.inet);
}

static void set_minimum_ttl(const struct relay *relay, int limit) {
    struct address target = target_of(relay);
    bool v4 = address_is_v4(&target);
    socket_set(relay->out.socket.fd, v4 ? IPPROTO_IP : IPPROTO_IPV6,
               v4 ? IP_MINTTL : IPV6_MINHOPCOUNT, limit);
}

static bool is_at_door(const struct relay *relay) {
    return relay->ends[OUTER].socket.kind == PEER_DOOR;
}

static void release_socket(struct relay *relay) {
    set_minimum_ttl(relay, relay->out.former_limit);
    close(relay->out.socket.fd);
}

static void answer_after_grace(struct relay *relay, long result) {
    if (relay->out.grace_ends) {
        relay->out.grace_ends = 0;
        graces--;
        call_answer(&relay->out.call, result);
    }
}

static void give_up(struct relay *relay, int error) {
    waits_fail(relay->out.socket.fd, error);
    release_socket(relay);
    answer_after_grace(relay, error);
    relay_abort(relay);
}

/* Returns whether the relay goes on. */
static bool start_workload(struct relay *relay) {
    const struct guest_socket *socket = &relay->out.socket;
    set_minimum_ttl(relay, HIGHEST_TTL);
    int result = socket_start_connecting(socket->fd, &relay->out.address);
    if (result != -EINPROGRESS) {
        give_up(relay, result);
        return false;
    }
    return true;
}

static void answer_workload(struct relay *relay) {
    const struct guest_socket *socket = &relay->out.socket;
    if (relay->out.grace_ends) {
        answer_after_grace(
            relay, wait_if_blocking(&relay->out.call, socket->fd, socket->family, -EINPROGRESS));
    }
}

static void await_workload(struct relay *relay) {
    struct address target = target_of(relay);
    int result = socket_conclude(relay->ends[INNER].socket.id, family_of(&target));
    if (result == 0) {
        set_minimum_ttl(relay, relay->out.former_limit);
        answer_workload(relay);
        close(relay->out.socket.fd);
        relay_start(relay);
    } else if (result == -EALREADY) {
        answer_workload(relay);
    } else {
        give_up(relay, -ECONNABORTED);
    }
}

static int connect_back(struct relay *relay) {
    struct address target = target_of(relay);
    struct address workload = socket_own_address(relay->out.socket.fd);
    int family = family_of(&target);
    enum place place = address_is_loopback(&target) ? PLACE_INSIDE : PLACE_GATEWAY;
    int fd = relay_make_end(relay, INNER, place, family);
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

static void await_peer(struct relay *relay) {
    int outer = relay->ends[OUTER].socket.id;
    int result =
        is_at_door(relay) ? door_take_answer(outer) : backend_connect(outer, &relay->out.peer);
    if (result == -EINPROGRESS) {
        return;
    }
    if (result == 0 && relay->out.grace_ends && !start_workload(relay)) {
        return;
    }
    result = result ? result : connect_back(relay);
    if (result == -EINPROGRESS) {
        relay->prepare = await_workload;
        await_workload(relay);
    } else {
        give_up(relay, result);
    }
}

static void end_grace(struct relay *relay) {
    if (start_workload(relay)) {
        answer_workload(relay);
    }
}

static int open_outer(struct relay *relay, const struct address *peer) {
    uint32_t index = relay_index(relay, OUTER);
    struct address target = target_of(relay);
    const struct plan_peer *workload = egress_peer_at(&target);
    struct peer_socket *outer = &relay->ends[OUTER].socket;
    if (!peer) {
        outer->kind = PEER_DOOR;
        struct door_request request = {.target = DOOR_TO_ADDRESS, .address = target};
        return door_dial_joined(request, index);
    }
    if (workload) {
        outer->kind = PEER_DOOR;
        return door_dial_peer(workload, target.port, index);
    }
    relay->out.peer = *peer;
    if (egress_rests_on_name(&target)) {
        struct request_header caller = call_describe(&relay->out.call);
        outer->site_check = site_check_start(index / 2, &target, &caller);
    }
    return backend_open_stream(peer, index);
}

static bool is_dialling(const struct relay *relay) {
    return relay->is_open && (relay->prepare == await_peer || relay->prepare == await_workload);
}

static bool is_in_grace(const struct relay *relay) {
    return is_dialling(relay) && relay->out.grace_ends;
}

long outward_dial(const struct call *call, const struct guest_socket *socket,
                  const struct guest_address *address, const struct address *peer) {
    struct relay *relay = relay_open();
    if (!relay) {
        return -ENOBUFS;
    }
    struct address target = address_from_host(&address->inet);
    relay->prepare = await_peer;
    relay->out.call = *call;
    relay->out.address = *address;
    relay->out.socket = *socket;
    relay->out.socket.fd = fcntl(socket->fd, F_DUPFD, 0);
    relay->out.former_limit = address_is_v4(&target)
                                  ? socket_get(socket->fd, IPPROTO_IP, IP_MINTTL)
                                  : socket_get(socket->fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT);
    relay->out.grace_ends = now_millis() + DOOR_GRACE_MILLIS;
    graces++;
    relay->ends[OUTER].socket.id = relay->out.socket.fd < 0 ? -ENOBUFS : open_outer(relay, peer);
    if (relay->ends[OUTER].socket.id < 0) {
        give_up(relay, relay->ends[OUTER].socket.id);
        return CALL_IS_PENDING;
    }
    await_peer(relay);
    if (is_in_grace(relay) && !is_at_door(relay)) {
        await_peer(relay); /* On the host's loopback the outcome is there already. */
    }
    if (is_in_grace(relay) && !is_at_door(relay)) {
        end_grace(relay);
    }
    return CALL_IS_PENDING;
}

int outward_serve(void) {
    int soonest = -1;
    for (struct relay *relay = NULL; graces > 0 && (relay = relay_next(relay));) {
        int64_t left = is_in_grace(relay) ? relay->out.grace_ends - now_millis() : 0;
        if (left > 0) {
            soonest = sooner(soonest, (int)left);
        } else if (is_in_grace(relay)) {
            end_grace(relay);
        }
    }
    return soonest;
}

void outward_abandon(void) {
    for (struct relay *relay = NULL; (relay = relay_next(relay));) {
        if (relay->prepare == await_peer) {
            give_up(relay, -ECONNABORTED);
        }
    }
}
