/*
 * Calls that concern nothing outside, and bind and listen.
 *
 * A call that continues reads its descriptor again, and by then another thread may have put a host
 * socket under that number. So it continues only where that is impossible or gains nothing.
 *
 * Such a swap is impossible in a process with one thread, because the filter lets no two processes
 * share descriptors. It gains a connect or a bind nothing in the host engine, where Landlock denies
 * the workload both on TCP. Otherwise we make the call ourselves, on our own copy of the socket.
 */
#include "host/switch/datagrams.h"
#include "host/switch/hand_in.h"
#include "host/switch/inward.h"
#include "host/switch/netns.h"
#include "host/switch/resolver_listeners.h"
#include "host/switch/socket_calls.h"
#include "host/switch/sockets.h"
#include "host/switch/waits.h"

#include <errno.h>
#include <sys/syscall.h>

int call_make(const struct call *call, int socket, const struct guest_address *address) {
    int result;
    if (!address) {
        result = listen(socket, (int)call->guest.args[1]);
    } else if (call->guest.nr == SYS_bind) {
        result = bind(socket, &address->inet.any, address->size);
    } else {
        result = connect(socket, &address->inet.any, address->size);
    }
    return result < 0 ? -errno : 0;
}

static bool may_continue(const struct call *call, const struct guest_socket *socket) {
    if (!hands_in_sockets) {
        return true;
    }
    if (socket->protocol == IPPROTO_TCP) {
        return false;
    }
    /* Landlock has no say over listen, which binds a socket that is not bound. */
    if (workload_is_fenced && call->guest.nr != SYS_listen) {
        return true;
    }
    /* The others come out the same whoever makes them. */
    return !family_is_inet(socket->family) && call_is_alone(call);
}

long call_inside(const struct call *call, const struct guest_socket *socket,
                 const struct guest_address *address) {
    if (socket->netns == NETNS_HOST) {
        return -EPERM;
    }
    if (may_continue(call, socket)) {
        return CALL_CONTINUES;
    }
    if (!family_is_inet(socket->family) && !workload_is_fenced) {
        return impersonate_caller(call, socket->fd, address);
    }
    if (call->guest.nr != SYS_connect) {
        return call_make(call, socket->fd, address);
    }
    int result = socket_start_connecting(socket->fd, address);
    return wait_if_blocking(call, socket->fd, socket->family, result);
}

long take_bind(const struct call *call, const struct guest_socket *socket,
               const struct guest_address *address) {
    struct address wanted = address_from_host(&address->inet);
    if (socket->protocol == IPPROTO_TCP && socket->netns == NETNS_HOST) {
        return -EINVAL; /* as for any socket that is bound */
    }
    if (socket->protocol == IPPROTO_TCP) {
        listeners_sweep(wanted.port);
        if (socket->netns == NETNS_WORKLOAD) {
            resolver_listeners_yield(&wanted);
        }
    } else if (socket->protocol == IPPROTO_UDP && socket->netns == NETNS_WORKLOAD) {
        datagrams_yield(&wanted);
        local_clients_note_bind(socket->fd, &wanted);
    }
    return call_inside(call, socket, address);
}

long take_listen(const struct call *call, const struct guest_socket *socket) {
    if (socket->protocol != IPPROTO_TCP || socket->netns == NETNS_OTHER) {
        return call_inside(call, socket, NULL);
    }
    if (socket->netns == NETNS_HOST) {
        /* It is bound to a published port for good, so even after a shutdown it gets no other. */
        return listener_name(socket->fd) ? call_make(call, socket->fd, NULL) : -EINVAL;
    }
    int result = hands_in_sockets ? listener_hand_in(call, socket) : 1;
    if (result > 0) {
        result = call_make(call, socket->fd, NULL);
    }
    if (result == 0) {
        inward_note_listener(socket_own_address(socket->fd).port);
    }
    return result;
}
