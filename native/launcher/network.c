#include "launcher/network.h"

#include "ipc/shared.h"
#include "launcher/gateway.h"
#include "launcher/tap.h"
#include "lib/confine/fail.h"
#include "lib/network/listeners.h"
#include "lib/service/bells.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

/* Sockets go one way only, so the guest can send net nothing through it. */
static void open_socket_queue(struct net_setup *net) {
    int ends[2];
    must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), "create a socket pair");
    must(shutdown(ends[0], SHUT_RD), "make a socket pair one-way");
    net->queue_fd = ends[0];
    net->guest_queue_fd = ends[1];
}

static void open_link(struct net_setup *setup) {
    if (plan->tap.name) {
        setup->link_fd = tap_open(&setup->link_mtu);
        return;
    }
    int ends[2];
    must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), "link net to its NAT service");
    setup->link_fd = ends[0];
    setup->nat_fd = ends[1];
}

/* This only tells the runtime where to dial. Net checks each connection as for any `host` rule. */
static void list_hosts_ports(void) {
    size_t count = 0;
    for (size_t i = 0; i < plan->rule_count && count < MAX_HOSTS_PORTS; i++) {
        const struct plan_rule *rule = &plan->rules[i];
        if (rule->kind == RULE_HOST && rule->name[0]) {
            shared->net.hosts_ports[count++] = rule->first_port;
        }
    }
}

void network_open(struct net_setup *net) {
    net->wake_fd = (int)must(eventfd(0, EFD_NONBLOCK), "create an eventfd");
    net->link_fd = net->queue_fd = net->guest_queue_fd = -1;
    if (plan_switches(plan)) {
        open_socket_queue(net);
        bells_create();
        shared->boot.switches = true;
    }
    if (plan_uses_stack(plan)) {
        open_link(net);
    }
    listeners_open(net);
    if (plan->is_gateway) {
        net->peer_socket_fd = GATEWAY_LINK_FD;
    }
    for (size_t i = 0; i < plan->port_count; i++) {
        shared->published[i].port = plan->ports[i].port;
        shared->published[i].datagrams = plan->ports[i].protocol == PROTOCOL_UDP;
    }
    list_hosts_ports();
    shared->net.joins =
        plan->peer_socket.joins || (plan->container.is_set && plan_has_egress(plan));
    shared->net.opens_ports = plan->container.binder_fd >= 0;
}
