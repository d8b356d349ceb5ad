/* The link that an administrator supplies: Ethernet frames, one to each read and write. */
#include "optional/stack/stack.h"

#include "lib/confine/fail.h"

#include <errno.h>
#include <lwip/etharp.h>
#include <lwip/ethip6.h>
#include <lwip/prot/ethernet.h>
#include <unistd.h>

enum {
    FRAMES_PER_TURN = 64,
    V6_PREFIX_SIZE = 8, /* lwIP knows no other */
    LOCALLY_ADMINISTERED = 0x02,
};

uint16_t tap_mtu;

static char incoming[UINT16_MAX];
static char outgoing[UINT16_MAX];

/* A frame that the tap does not take is lost, as on a wire. */
static err_t send_frame(struct netif *interface, struct pbuf *frame) {
    (void)interface;
    void *bytes = pbuf_get_contiguous(frame, outgoing, sizeof outgoing, frame->tot_len, 0);
    return write(link_fd, bytes, frame->tot_len) < 0 ? ERR_IF : ERR_OK;
}

static void handle_frame(struct span frame) {
    const struct eth_hdr *header = (const struct eth_hdr *)frame.bytes;
    if (frame.size <= SIZEOF_ETH_HDR) {
        return;
    }
    if (header->type == PP_HTONS(ETHTYPE_ARP)) {
        stack_input(frame, NULL);
        return;
    }
    struct ip_packet packet;
    struct span bytes = {frame.bytes + SIZEOF_ETH_HDR, frame.size - SIZEOF_ETH_HDR};
    bool has_transport = packet_parse(bytes, &packet);
    if (screening_admits(&packet)) {
        stack_input(frame, has_transport ? &packet : NULL);
    }
}

static void receive(void) {
    for (int turn = 0; turn < FRAMES_PER_TURN; turn++) {
        long size = read(link_fd, incoming, sizeof incoming);
        if (size < 0 && errno == EAGAIN) {
            return;
        }
        if (size < 0) {
            fail(NULL, "the tap %s is gone (%s)", plan->tap.name, plan->tap.origin);
        }
        handle_frame((struct span){incoming, (size_t)size});
    }
}

static const struct plan_tap_address *own_address(bool v4) {
    const struct plan_tap_address *own = v4 ? &plan->tap.v4 : &plan->tap.v6;
    return own->prefix_length ? own : NULL;
}

static bool is_neighbour(const struct address *peer) {
    if (!address_is_v4(peer)) {
        return memcmp(peer->bytes, plan->tap.v6.address.bytes, V6_PREFIX_SIZE) == 0;
    }
    ip_addr_t address = lwip_address(peer);
    return ip4_addr_netcmp(ip_2_ip4(&address), netif_ip4_addr(&stack_interface),
                           netif_ip4_netmask(&stack_interface));
}

const ip6_addr_t *tap_next_hop(const ip6_addr_t *destination) {
    static ip_addr_t gateway;
    (void)destination; /* lwIP asks only about those that are not neighbours. */
    gateway = lwip_address(&plan->tap.v6.gateway);
    return plan->tap.v6.has_gateway ? ip_2_ip6(&gateway) : NULL;
}

static bool source_for(const struct address *peer, struct address *own) {
    const struct plan_tap_address *given = own_address(address_is_v4(peer));
    if (!given || address_is_loopback(peer)) {
        return false;
    }
    *own = given->address;
    return given->has_gateway || is_neighbour(peer);
}

static struct address published_address(uint32_t port_index) {
    const struct address *published = &plan->ports[port_index].host_address;
    const struct plan_tap_address *own = own_address(address_is_v4(published));
    return own ? address_at_port(own->address, published->port) : *published;
}

static void set_v4_address(struct netif *interface, const struct plan_tap_address *own) {
    ip4_addr_t mask = {lwip_htonl(UINT32_MAX << (32 - own->prefix_length))};
    ip_addr_t address = lwip_address(&own->address);
    ip_addr_t gateway = lwip_address(&own->gateway);
    netif_set_addr(interface, ip_2_ip4(&address), &mask,
                   own->has_gateway ? ip_2_ip4(&gateway) : NULL);
}

static void set_v6_address(struct netif *interface, const struct plan_tap_address *own) {
    ip_addr_t address = lwip_address(&own->address);
    netif_create_ip6_linklocal_address(interface, 1);
    netif_ip6_addr_set(interface, 1, ip_2_ip6(&address));
    netif_ip6_addr_set_state(interface, 1, IP6_ADDR_PREFERRED);
}

/* It follows from the IP address, so what neighbours remember stays right across a restart. */
static void set_hardware_address(struct netif *interface) {
    const struct plan_tap_address *own = own_address(true) ? &plan->tap.v4 : &plan->tap.v6;
    interface->hwaddr_len = ETH_HWADDR_LEN;
    interface->hwaddr[0] = LOCALLY_ADMINISTERED;
    interface->hwaddr[1] = own == &plan->tap.v4 ? 4 : 6;
    memcpy(interface->hwaddr + 2, own->address.bytes + V4_OFFSET, ETH_HWADDR_LEN - 2);
}

static err_t initialize(struct netif *interface) {
    interface->mtu = tap_mtu;
    interface->flags = NETIF_FLAG_BROADCAST | NETIF_FLAG_ETHARP | NETIF_FLAG_ETHERNET;
    interface->linkoutput = send_frame;
    interface->output = etharp_output;
    interface->output_ip6 = ethip6_output;
    set_hardware_address(interface);
    if (own_address(true)) {
        set_v4_address(interface, &plan->tap.v4);
    }
    if (own_address(false)) {
        set_v6_address(interface, &plan->tap.v6);
    }
    return ERR_OK;
}

const struct link tap_link = {
    .initialize = initialize,
    .receive = receive,
    .source_for = source_for,
    .published_address = published_address,
};
