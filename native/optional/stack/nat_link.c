/*
 * The link between net and its NAT service: IP packets on a stream socket, each after its 16-bit
 * size. A whole turn's packets cross in one write. Nothing damages them, so they have no checksums.
 *
 * Packets bear the addresses that the host sees, those of its loopback too, so each end takes every
 * packet as its own.
 */
#include "optional/stack/stack.h"

#include "lib/confine/fail.h"

#include <errno.h>
#include <unistd.h>

enum {
    INBOX_SIZE = 256 * 1024,
    OUTBOX_SIZE = 64 * 1024 * 1024, /* Only what waits is touched. Beyond it, packets are lost. */
};

void (*nat_link_handler)(const struct ip_packet *packet) = nat_link_deliver;

static char *inbox;
static size_t inbox_used;
static char *outbox;
static size_t outbox_sent;
static size_t outbox_used;
static bool awaits_room;
static bool is_closed;

bool nat_link_is_closed(void) {
    return is_closed;
}

static void await_room(bool awaits) {
    if (awaits != awaits_room) {
        awaits_room = awaits;
        events_control(EPOLL_CTL_MOD, link_fd, EPOLLIN | (awaits ? EPOLLOUT : 0),
                       (struct event_tag){.source = NET_EVENT_LINK});
    }
}

static bool flush(void) {
    if (outbox_used == 0) {
        return true;
    }
    long size = write(link_fd, outbox + outbox_sent, outbox_used - outbox_sent);
    if (size < 0 && errno != EAGAIN) {
        outbox_sent = outbox_used; /* The other end is gone, as reading will find. */
    } else if (size > 0) {
        outbox_sent += (size_t)size;
    }
    if (outbox_sent >= outbox_used - outbox_sent) {
        outbox_used -= outbox_sent;
        memcpy(outbox, outbox + outbox_sent, outbox_used);
        outbox_sent = 0;
    }
    await_room(outbox_used > 0);
    return outbox_used == 0;
}

static err_t queue_packet(const struct pbuf *packet) {
    uint16_t size = packet->tot_len;
    if (outbox_used + sizeof size + size <= OUTBOX_SIZE) {
        pbuf_copy_partial(packet, mempcpy(outbox + outbox_used, &size, sizeof size), size, 0);
        outbox_used += sizeof size + size;
    }
    return ERR_OK;
}

static err_t output_v4(struct netif *interface, struct pbuf *packet, const ip4_addr_t *peer) {
    (void)interface;
    (void)peer;
    return queue_packet(packet);
}

static err_t output_v6(struct netif *interface, struct pbuf *packet, const ip6_addr_t *peer) {
    (void)interface;
    (void)peer;
    return queue_packet(packet);
}

void nat_link_deliver(const struct ip_packet *packet) {
    bool v4 = address_is_v4(&packet->destination);
    *(v4 ? &stack_interface.ip_addr : stack_interface.ip6_addr) =
        lwip_address(&packet->destination);
    stack_input(packet->whole, packet);
}

/* Returns how many bytes the whole packets took. */
static size_t handle_packets(void) {
    size_t taken = 0;
    for (uint16_t size; inbox_used - taken >= sizeof size; taken += sizeof size + size) {
        memcpy(&size, inbox + taken, sizeof size);
        if (inbox_used - taken < sizeof size + size) {
            break;
        }
        struct ip_packet packet;
        if (packet_parse((struct span){inbox + taken + sizeof size, size}, &packet)) {
            nat_link_handler(&packet);
        }
    }
    return taken;
}

static void receive(void) {
    long size = read(link_fd, inbox + inbox_used, INBOX_SIZE - inbox_used);
    if (size > 0) {
        inbox_used += (size_t)size;
        size_t taken = handle_packets();
        inbox_used -= taken;
        memmove(inbox, inbox + taken, inbox_used);
    } else if (size == 0 || errno != EAGAIN) {
        is_closed = true;
        events_control(EPOLL_CTL_DEL, link_fd, 0, (struct event_tag){0});
        streams_reset_all();
    }
}

static err_t initialize(struct netif *interface) {
    inbox = must_allocate(INBOX_SIZE, 1);
    outbox = must_allocate(OUTBOX_SIZE, 1);
    interface->mtu = UINT16_MAX;
    interface->output = output_v4;
    interface->output_ip6 = output_v6;
    interface->ip6_addr_state[0] = IP6_ADDR_PREFERRED;
    NETIF_SET_CHECKSUM_CTRL(interface, NETIF_CHECKSUM_DISABLE_ALL);
    return ERR_OK;
}

/* These are the addresses of the guest's eth0. They never leave the link. */
static bool source_for(const struct address *peer, struct address *own) {
    *own = address_is_v4(peer) ? address_v4(169, 254, 1, 1)
                               : (struct address){.bytes = {0xfe, 0x80, [15] = 1}};
    return true;
}

static struct address published_address(uint32_t port_index) {
    return address_at_port(address_wildcard(address_is_v4(&plan->ports[port_index].host_address)),
                           (uint16_t)(FIRST_NAT_PORT + port_index));
}

const struct link nat_link = {
    .initialize = initialize,
    .receive = receive,
    .flush = flush,
    .source_for = source_for,
    .published_address = published_address,
};
