/*
 * The net service bridges rings in shared memory to connections outside. It has one thread and
 * never waits on a single connection. Published ports were bound by the launcher, and net
 * connects only with its own copy of an address that it has checked.
 */
#include "lib/service/service.h"
#include "lib/confine/privileges.h"
#include "lib/network/acceptor.h"
#include "lib/network/backend.h"
#include "lib/network/datagrams.h"
#include "lib/network/drain.h"
#include "lib/network/gateway_link.h"
#include "lib/network/resolver.h"
#include "lib/network/root.h"
#include "lib/network/upstream.h"
#include "lib/service/bells.h"
#include "lib/service/events.h"
#include "lib/service/live.h"
#include "lib/service/tuning.h"
#include "net/accepting.h"
#include "net/bound_sockets.h"
#include "net/connections.h"
#include "net/host_sockets.h"
#include "net/opened_ports.h"
#include "net/packet_channel.h"
#include "net/ports.h"
#include "net/stack.h"
#include "net/switch.h"

#include <string.h>
#include <unistd.h>

enum {
    EVENT_BATCH = 256,
    FINAL_PACKET_TURNS = 16, /* enough to empty a full packet channel */
};

static bool guest_has_news(void) {
    return bitset_may_have_members(&shared->watchers[WATCHER_NET].ready) ||
           atomic_load(&shared->net.ports_changed);
}

/* Delivers what the guest wrote before it ended, for as long as peers keep taking it. */
static _Noreturn void drain_and_exit(void) {
    for (int turn = 0; turn < FINAL_PACKET_TURNS && packet_channel_serve() == 0; turn++) {
    }
    flows_close(0);
    acceptor_close(PEER_ACCEPTOR);
    acceptor_close(SHARED_PEER_ACCEPTOR);
    bound_sockets_close();
    connections_end_guest();
    for (uint32_t index = 0; index < plan->port_count; index++) {
        if (plan->ports[index].port) {
            port_close(index);
        }
    }
    while (drain_goes_on()) {
        struct epoll_event events[EVENT_BATCH];
        bool busy = bitset_may_have_members(&shared->watchers[WATCHER_NET].ready);
        int count = backend_wait(events, EVENT_BATCH, busy ? 0 : DRAIN_RETRY_MILLIS);
        for (int i = 0; i < count; i++) {
            struct event_tag tag = event_tag_of(&events[i]);
            if (tag.source == NET_EVENT_CONNECTION) {
                connection_handle_events(tag.index, events[i].events);
            } else if (tag.source == NET_EVENT_NAME_SERVER) {
                resolver_handle_reply(tag.index); /* Its socket would stay ready otherwise. */
            }
        }
        connections_serve_guest();
    }
    backend_finish();
    _exit(0);
}

static void handle_event(const struct epoll_event *event) {
    struct event_tag tag = event_tag_of(event);
    switch (tag.source) {
    case NET_EVENT_CONNECTION:
        connection_handle_events(tag.index, event->events);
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
    case NET_EVENT_OFFER:
        host_sockets_take_offers();
        break;
    case NET_EVENT_BOUND_SOCKET:
        bound_socket_note_ready(tag.index);
        break;
    case NET_EVENT_MANAGER:
        live_serve(plan->manager.net_fd, connections_revise);
        break;
    case NET_EVENT_GUEST_ENDED:
        drain_and_exit();
    default:
        break;
    }
}

/* The guest publishes its news and then reads `sleeping`; this does the same in reverse. */
static int wait_for_events(struct epoll_event *events, int timeout) {
    if (timeout != 0 && !guest_has_news()) {
        atomic_store(&shared->net.sleeping, 1);
    }
    int count = backend_wait(events, EVENT_BATCH,
                             atomic_load(&shared->net.sleeping) && !guest_has_news() ? timeout : 0);
    atomic_store(&shared->net.sleeping, 0);
    return count;
}

static void keep_own_descriptors(const struct net_setup *setup) {
    const int own[] = {STDERR_FILENO,         report_fd,
                       setup->wake_fd,        setup->alive_fd,
                       setup->peer_socket_fd, setup->offers_fd,
                       plan->manager.net_fd,  setup->link_fd,
                       setup->queue_fd,       plan->container.binder_fd,
                       setup->gateway_fd,     plan->peer_socket.shared_fd};
    int kept[sizeof own / sizeof *own + MAX_PUBLISHED];
    size_t listeners = setup->link_fd >= 0 ? 0 : plan->port_count;
    memcpy(mempcpy(kept, own, sizeof own), setup->listeners, listeners * sizeof *kept);
    keep_only_bells_and(kept, sizeof own / sizeof *own + listeners);
}

void net_main(const struct net_setup *setup) {
    keep_own_descriptors(setup);
    tuning_pin(TUNED_NET);
    if (plan_dials_unix_sockets(plan)) {
        net_enter_root();
    }
    events_create();
    events_must_watch(setup->wake_fd, EPOLLIN | EPOLLET,
                      (struct event_tag){.source = NET_EVENT_WAKE});
    events_must_watch(setup->alive_fd, EPOLLIN | EPOLLET,
                      (struct event_tag){.source = NET_EVENT_GUEST_ENDED});
    if (plan->manager.is_set) {
        events_must_watch(plan->manager.net_fd, EPOLLIN | EPOLLET,
                          (struct event_tag){.source = NET_EVENT_MANAGER});
    }
    if (setup->link_fd >= 0) {
        backend_use(stack_start(setup));
    }
    switch_setup(setup->queue_fd);
    gateway_link_setup(setup->gateway_fd);
    connections_setup();
    for (uint32_t index = 0; index < plan->port_count; index++) {
        port_open(index, setup->listeners[index]);
    }
    opened_ports_setup();
    packet_channel_setup();
    host_sockets_setup(setup->offers_fd);
    bound_sockets_setup();
    acceptor_open(PEER_ACCEPTOR, setup->peer_socket_fd);
    acceptor_open(SHARED_PEER_ACCEPTOR, plan->peer_socket.shared_fd);
    resolver_setup(&setup->names);
    become_private_process("liteshield-net");
    drop_capabilities(0);
    install_filter(&plan->filters[ROLE_NET]);

    bool polls = false;
    for (int timeout = 0;;) {
        struct epoll_event events[EVENT_BATCH];
        int count = wait_for_events(events, polls ? 0 : timeout);
        polls = tuning_polls(TUNED_NET, count > 0 || guest_has_news());
        for (int i = 0; i < count; i++) {
            handle_event(&events[i]);
        }
        atomic_store(&shared->net.ports_changed, 0);
        connections_hand_in_wanted();
        opened_ports_sweep();
        timeout = events_sooner(ports_serve(),
                                acceptor_serve(PEER_ACCEPTOR, true, connection_accept_peer));
        timeout = events_sooner(timeout,
                                acceptor_serve(SHARED_PEER_ACCEPTOR, true, connection_accept_peer));
        wakeups_deliver(&net_wakeups);
        connections_serve_guest();
        timeout = events_sooner(timeout, bound_sockets_serve());
        timeout = events_sooner(timeout, packet_channel_serve());
        timeout = events_sooner(timeout, resolver_serve());
        timeout = events_sooner(timeout, upstream_serve());
        housekeeper_wake_if_alerted();
        wakeups_deliver(&net_wakeups);
    }
}
