/* Sets the parts up, and takes each call and event to the right one. */
#include "host/switch/switch.h"

#include "host/switch/connections.h"
#include "host/switch/datagrams.h"
#include "host/switch/gateway.h"
#include "host/switch/hand_in.h"
#include "host/switch/inward.h"
#include "host/switch/netns.h"
#include "host/switch/outward.h"
#include "host/switch/resolver_listeners.h"
#include "host/switch/restarts.h"
#include "host/switch/socket_calls.h"
#include "host/switch/sockets.h"
#include "host/switch/waits.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/network/acceptor.h"
#include "lib/network/backend.h"
#include "lib/network/datagrams.h"
#include "lib/network/drain.h"
#include "lib/network/gateway_link.h"
#include "lib/network/resolver.h"
#include "lib/network/resolver_streams.h"
#include "lib/network/upstream.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>

bool hands_in_sockets;
bool workload_is_fenced;
bool dials_joined_loopback;

static bool is_draining;

void switch_prepare(const struct switch_setup *setup) {
    hands_in_sockets = plan_switches_sockets(plan);
    workload_is_fenced = setup->is_fenced;
    dials_joined_loopback = plan->peer_socket.joins && !setup->shares_network;
    bool has_outside =
        plan->port_count > 0 || plan_has_egress(plan) || setup->net->peer_socket_fd >= 0;
    bool with_gateway = has_outside && !setup->shares_network;
    calls_setup(setup->procfs);
    netns_setup(setup->network_fd, with_gateway);
    bool with_v6 = with_gateway && gateway_setup(setup->network_fd);
    gateway_link_setup(setup->net->gateway_fd);
    connections_setup();
    inward_setup(setup->net);
    if (!setup->shares_network) {
        datagrams_setup(setup->net, with_gateway, with_v6);
    }
    if (!setup->shares_network && plan_has_egress(plan)) {
        resolver_listeners_setup();
    }
    if (hands_in_sockets) {
        options_setup();
        swap_setup();
    }
    if (hands_in_sockets && !workload_is_fenced) {
        impersonation_setup(setup->procfs);
    }
    netns_drop_capabilities();
}

uint64_t switch_capabilities(void) {
    uint64_t kept = 1U << CAP_SYS_PTRACE | 1U << CAP_NET_BIND_SERVICE;
    if (hands_in_sockets && !workload_is_fenced) {
        kept |= 1U << CAP_DAC_OVERRIDE | 1U << CAP_SYS_CHROOT | 1U << CAP_SETUID | 1U << CAP_SETGID;
    }
    return kept;
}

static int read_address(const struct call *call, int socket, struct guest_address *address) {
    *address = (struct guest_address){.size = (socklen_t)call->guest.args[2]};
    if (address->size > sizeof address->storage) {
        return -EINVAL;
    }
    int error = call_read(call, call->guest.args[1], &address->storage, address->size);
    if (!error) {
        restarts_note_call(call, socket, address);
    }
    return error;
}

static int describe_socket(int fd, struct guest_socket *socket) {
    *socket = (struct guest_socket){.fd = fd, .family = socket_get(fd, SOL_SOCKET, SO_DOMAIN)};
    if (socket->family < 0) {
        return socket->family;
    }
    socket->netns = netns_of(fd);
    if (!family_is_inet(socket->family)) {
        return 0;
    }
    int protocol = socket_get(fd, SOL_SOCKET, SO_PROTOCOL);
    int type = socket_get(fd, SOL_SOCKET, SO_TYPE);
    if (type == SOCK_STREAM && (protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP)) {
        socket->protocol = IPPROTO_TCP;
    } else if (type == SOCK_DGRAM) {
        socket->protocol = protocol;
    }
    return 0;
}

static long take_call(const struct call *call) {
    AUTO_CLOSE int fd = call_copy_descriptor(call, call_descriptor(call));
    struct guest_socket socket;
    int error = fd < 0 ? fd : describe_socket(fd, &socket);
    if (error) {
        return error;
    }
    struct guest_address address;
    switch (call->guest.nr) {
    case SYS_connect:
        error = read_address(call, fd, &address);
        return error ? error : take_connect(call, &socket, &address);
    case SYS_bind:
        error = read_address(call, fd, &address);
        return error ? error : take_bind(call, &socket, &address);
    case SYS_listen:
        return take_listen(call, &socket);
    case SYS_getsockname:
    case SYS_getpeername:
        return take_name_query(call, &socket);
    default:
        return -ENOSYS;
    }
}

void switch_take_call(int listener, const struct seccomp_notif *notification) {
    struct call call = call_from(listener, notification);
    /* A caller without an ID is outside our PID namespace. */
    call_answer(&call, call.thread > 0 ? take_call(&call) : -ESRCH);
}

void switch_handle_event(struct event_tag tag, uint32_t events) {
    switch (tag.source) {
    case NET_EVENT_CONNECTION:
    case NET_EVENT_INNER:
        connection_handle_event(tag, events);
        break;
    case NET_EVENT_CLIENT:
        acceptor_note_clients(tag.index);
        break;
    case NET_EVENT_NAME_SERVER:
        resolver_handle_reply(tag.index);
        break;
    case NET_EVENT_FLOW:
        flow_handle_reply(tag.index);
        break;
    case NET_EVENT_DATAGRAM:
        datagram_port_handle_client(tag.index);
        break;
    case SWITCH_EVENT_AWAITED:
        waits_handle_event(tag.index);
        break;
    case SWITCH_EVENT_PRIVATE_CLIENT:
        listeners_handle_client(tag.index);
        break;
    case SWITCH_EVENT_GATEWAY:
        datagrams_handle_gateway(tag.index);
        break;
    case SWITCH_EVENT_QUERY:
        datagrams_handle_query(tag.index);
        break;
    case SWITCH_EVENT_RESOLVER_CLIENT:
        resolver_listeners_handle_client(tag.index);
        break;
    case SWITCH_EVENT_LOCAL_CLIENT:
        local_client_handle_reply(tag.index);
        break;
    default:
        break;
    }
}

int switch_serve(void) {
    int timeout = events_sooner(inward_serve(), outward_serve());
    timeout = events_sooner(timeout, events_sooner(waits_serve(), resolver_serve()));
    timeout = events_sooner(timeout, upstream_serve());
    return is_draining ? events_sooner(timeout, DRAIN_RETRY_MILLIS) : timeout;
}

bool switch_has_drained(void) {
    if (!is_draining) {
        is_draining = true;
        inward_close();
        outward_abandon();
        datagrams_finish();
        resolver_listeners_close();
        resolver_streams_reset();
        connections_end_workload();
    }
    return !drain_goes_on();
}
