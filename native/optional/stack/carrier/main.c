#include "optional/stack/carrier/carrier.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/network/patience.h"
#include "lib/service/handover.h"

#include <lwip/prot/ip.h>
#include <unistd.h>

enum {
    EVENT_BATCH = 256
};

static bool has_clients[MAX_PUBLISHED];

static void handle_packet(const struct ip_packet *packet) {
    struct ip_packet quoted;
    if (packet->protocol == IP_PROTO_UDP) {
        mapping_send(packet);
    } else if (packet_opens_connection(packet)) {
        relay_dial(packet);
    } else if (packet->protocol == IP_PROTO_TCP) {
        carrier_link_deliver(packet);
    } else if (packet_failure(packet, &quoted)) {
        mapping_close(&quoted);
    }
}

static void serve_events(int timeout) {
    struct epoll_event events[EVENT_BATCH];
    int count = stack_wait(events, EVENT_BATCH, timeout);
    for (int i = 0; i < count; i++) {
        struct event_tag tag = event_tag_of(&events[i]);
        if (tag.source == NET_EVENT_CONNECTION) {
            relay_handle_events(tag.index, events[i].events);
        } else if (tag.source == NET_EVENT_CLIENT) {
            has_clients[tag.index] = true;
        } else if (tag.source == NET_EVENT_FLOW) {
            mapping_handle_reply(tag.index);
        } else if (tag.source == NET_EVENT_DATAGRAM) {
            mapping_handle_client(tag.index);
        }
    }
}

static int serve_ports(const int *listeners) {
    int soonest = -1;
    for (uint32_t index = 0; index < plan->port_count; index++) {
        int timeout = has_clients[index] ? relays_accept(index, listeners[index]) : -1;
        has_clients[index] = timeout >= 0;
        soonest = sooner(soonest, timeout);
    }
    return soonest;
}

/* Net has ended. This delivers what it sent, for as long as clients keep taking it. */
static _Noreturn void drain_and_exit(const int *listeners) {
    for (uint32_t index = 0; index < plan->port_count; index++) {
        close(listeners[index]);
    }
    relays_end_link();
    while (drain_goes_on(relays_open(), relays_bytes_delivered())) {
        serve_events(sooner(relays_retry_full(), DRAIN_RETRY_MILLIS));
    }
    _exit(0);
}

static void keep_own_descriptors(const struct net_setup *setup) {
    const int own[] = {STDERR_FILENO, report_fd, setup->carrier_fd};
    int kept[sizeof own / sizeof *own + MAX_PUBLISHED];
    memcpy(mempcpy(kept, own, sizeof own), setup->listeners, plan->port_count * sizeof *kept);
    keep_only_descriptors(kept, sizeof own / sizeof *own + plan->port_count);
}

int main(int argc, char **argv) {
    const struct net_setup *setup = &handover_take(argc, argv)->net;
    keep_own_descriptors(setup);
    events_create();
    stack_setup(&carrier_link, setup->carrier_fd);
    carrier_link_handler = handle_packet;
    relays_setup();
    mappings_setup(setup->listeners);
    for (uint32_t index = 0; index < plan->port_count; index++) {
        proxy_backend.listen(index, setup->listeners[index]);
    }
    become_private_process("liteshield-link");
    drop_capabilities(0);
    install_filter(&plan->filters[ROLE_CARRIER]);

    while (!carrier_link_is_closed()) {
        serve_events(sooner(serve_ports(setup->listeners), relays_retry_full()));
    }
    drain_and_exit(setup->listeners);
}
