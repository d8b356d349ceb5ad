#include "optional/stack/nat/mappings.h"

#include "lib/confine/fail.h"

#include <errno.h>
#include <lwip/prot/ip.h>
#include <lwip/prot/udp.h>

static struct mapping {
    bool is_open;
    int socket;
    struct address inner;
    struct address peer;
} * mappings;

static const int *published;

void mappings_setup(const int *listeners) {
    published = listeners;
    mappings = must_allocate(UINT16_MAX + 1, sizeof *mappings);
}

static void close_mapping(struct mapping *mapping) {
    if (mapping->is_open) {
        backend_close(mapping->socket);
        mapping->is_open = false;
    }
}

static void pass_on_error(const struct mapping *mapping, long error) {
    if (error < 0 && error != -EAGAIN && error != -ENOBUFS) {
        packet_send_failure(IP_PROTO_UDP, &mapping->inner, &mapping->peer, (int)-error);
    }
}

static void send_out(const struct ip_packet *datagram, struct span payload) {
    struct mapping *mapping = &mappings[datagram->source.port];
    if (!mapping->is_open || !address_same(&mapping->peer, &datagram->destination)) {
        close_mapping(mapping);
        int socket =
            backend_open_datagrams(&datagram->destination, NET_EVENT_FLOW, datagram->source.port);
        *mapping = (struct mapping){socket >= 0, socket, datagram->source, datagram->destination};
    }
    pass_on_error(mapping,
                  mapping->is_open ? backend_send(mapping->socket, payload) : mapping->socket);
}

void mapping_send(const struct ip_packet *datagram) {
    struct span payload = {datagram->transport.bytes + UDP_HLEN,
                           datagram->transport.size - UDP_HLEN};
    uint32_t index = (uint32_t)datagram->source.port - FIRST_NAT_PORT;
    if (index >= plan->port_count) {
        send_out(datagram, payload);
    } else if (plan->ports[index].protocol == PROTOCOL_UDP) {
        backend_send_to(published[index], payload, &datagram->destination, &datagram->source);
    }
}

void mapping_handle_reply(uint32_t port) {
    const struct mapping *mapping = &mappings[(uint16_t)port];
    for (int turn = 0; mapping->is_open && turn < DATAGRAMS_PER_TURN; turn++) {
        long size = backend_receive(mapping->socket, datagram_buffer());
        if (size < 0) {
            pass_on_error(mapping, size);
            return;
        }
        packet_send_datagram(&mapping->peer, &mapping->inner,
                             (struct span){datagram_buffer().bytes, (size_t)size});
    }
}

void mapping_handle_client(uint32_t port_index) {
    for (int turn = 0; !nat_link_is_closed() && turn < DATAGRAMS_PER_TURN; turn++) {
        struct address client;
        struct address reached;
        long size =
            backend_receive_from(published[port_index], datagram_buffer(), &client, &reached);
        if (size < 0) {
            return;
        }
        reached.port = (uint16_t)(FIRST_NAT_PORT + port_index);
        packet_send_datagram(&client, &reached,
                             (struct span){datagram_buffer().bytes, (size_t)size});
    }
}

void mapping_close(const struct ip_packet *quoted) {
    struct mapping *mapping = &mappings[quoted->destination.port];
    if (quoted->protocol == IP_PROTO_UDP && address_same(&mapping->peer, &quoted->source)) {
        close_mapping(mapping);
    }
}
