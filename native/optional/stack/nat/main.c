/*
 * The NAT service is lwIP's way out where there is no tap. It ends net's TCP connections in an lwIP
 * of its own, and moves their bytes and net's datagrams to and from the host's sockets.
 *
 * It shares no memory with the guest. It connects only where net's packets go, which net has
 * checked against the policy, and it listens only on the ports that the launcher has bound.
 */
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/network/acceptor.h"
#include "lib/network/backend.h"
#include "lib/network/drain.h"
#include "lib/service/handover.h"
#include "lib/service/service.h"
#include "optional/stack/nat/connections.h"
#include "optional/stack/nat/mappings.h"

#include <lwip/prot/ip.h>
#include <unistd.h>

enum {
    EVENT_BATCH = 256
};

static void handle_packet(const struct ip_packet *packet) {
    struct ip_packet quoted;
    if (packet->protocol == IP_PROTO_UDP) {
        mapping_send(packet);
    } else if (packet_opens_connection(packet)) {
        connection_dial(packet);
    } else if (packet->protocol == IP_PROTO_TCP) {
        nat_link_deliver(packet);
    } else if (packet_failure(packet, &quoted)) {
        mapping_close(&quoted);
    }
}

static void serve_events(int timeout) {
    struct epoll_event events[EVENT_BATCH];
    int count = stack_wait(events, EVENT_BATCH, timeout);
    for (int i = 0; i < count; i++) {
        struct event_tag tag = event_tag_of(&events[i]);
        if (tag.source == NET_EVENT_CONNECTION || tag.source == NET_EVENT_INNER) {
            connection_handle_event(tag, events[i].events);
        } else if (tag.source == NET_EVENT_CLIENT) {
            acceptor_note_clients(tag.index);
        } else if (tag.source == NET_EVENT_FLOW) {
            mapping_handle_reply(tag.index);
        } else if (tag.source == NET_EVENT_DATAGRAM) {
            mapping_handle_client(tag.index);
        }
    }
}

static int serve_ports(void) {
    int soonest = -1;
    for (uint32_t index = 0; index < plan->port_count; index++) {
        soonest = events_sooner(soonest, acceptor_serve(index, true, connection_accept));
    }
    return soonest;
}

/* Net has ended. This delivers what it sent, for as long as clients keep taking it. */
static _Noreturn void drain_and_exit(const int *listeners) {
    for (uint32_t index = 0; index < plan->port_count; index++) {
        close(listeners[index]);
    }
    connections_end_link();
    while (drain_goes_on()) {
        serve_events(DRAIN_RETRY_MILLIS);
    }
    _exit(0);
}

static void keep_own_descriptors(const struct net_setup *setup) {
    const int own[] = {STDERR_FILENO, report_fd, setup->nat_fd};
    int kept[sizeof own / sizeof *own + MAX_PUBLISHED];
    memcpy(mempcpy(kept, own, sizeof own), setup->listeners, plan->port_count * sizeof *kept);
    keep_only_descriptors(kept, sizeof own / sizeof *own + plan->port_count);
}

int main(int argc, char **argv) {
    const struct net_setup *setup = &handover_take(argc, argv)->net;
    keep_own_descriptors(setup);
    events_create();
    stack_setup(&nat_link, setup->nat_fd);
    nat_link_handler = handle_packet;
    connections_setup();
    mappings_setup(setup->listeners);
    for (uint32_t index = 0; index < plan->port_count; index++) {
        if (plan->ports[index].protocol == PROTOCOL_TCP) {
            acceptor_open(index, setup->listeners[index]);
        } else {
            backend_listen(index, setup->listeners[index]);
        }
    }
    become_private_process("liteshield-link");
    drop_capabilities(0);
    install_filter(&plan->filters[ROLE_NAT]);

    while (!nat_link_is_closed()) {
        serve_events(events_sooner(serve_ports(), connections_retry_full()));
    }
    drain_and_exit(setup->listeners);
}
