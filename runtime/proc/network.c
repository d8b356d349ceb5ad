/* The interfaces and routes that netlink also tells of. No packets exist, so none are counted. */
#include "net/interfaces.h"
#include "net/sockets.h"
#include "proc/texts.h"

enum {
    NAME_WIDTH = 6,
    COUNTER_COUNT = 16,
    SCOPE_HOST = 0x10,
    SCOPE_LINK = 0x20,
};

static void add_name(struct text *text, const struct interface *interface, const char *after) {
    for (size_t length = strlen(interface->name); length < NAME_WIDTH; length++) {
        text_add(text, " ");
    }
    text_add(text, interface->name);
    text_add(text, after);
}

static void describe_interfaces(struct text *text) {
    text_add(text, "Inter-|   Receive                                                |  Transmit\n"
                   " face |bytes    packets errs drop fifo frame compressed multicast"
                   "|bytes    packets errs drop fifo colls carrier compressed\n");
    const struct interface *interface;
    for (int index = 1; (interface = interface_at(index)); index++) {
        add_name(text, interface, ":");
        for (int i = 0; i < COUNTER_COUNT; i++) {
            text_add(text, "       0");
        }
        text_add(text, "\n");
    }
}

/* Java uses IPv6 only if this lists some. */
static void describe_ipv6_addresses(struct text *text) {
    const struct interface *interface;
    for (int index = 1; (interface = interface_at(index)); index++) {
        const struct address *address = &interface->v6.address;
        uint8_t scope = index == LOOPBACK_INDEX ? SCOPE_HOST : SCOPE_LINK;
        proc_add_hex(text, address->bytes, sizeof address->bytes, " ");
        proc_add_hex(text, &(uint8_t){(uint8_t)index}, 1, " ");
        proc_add_hex(text, &interface->v6.prefix_length, 1, " ");
        proc_add_hex(text, &scope, 1, " 80   "); /* IFA_F_PERMANENT */
        add_name(text, interface, "\n");
    }
}

static void describe_routes(struct text *text) {
    text_add(
        text,
        "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n");
    const struct interface *outward = interface_at(OUTWARD_INDEX);
    if (outward) {
        text_add(text, outward->name);
        text_add(text, "\t00000000\t00000000\t0001\t0\t0\t0\t00000000\t0\t0\t0\n");
    }
}

long proc_describe_network(struct text *text, enum device file) {
    switch (file) {
    case DEVICE_INTERFACES:
        describe_interfaces(text);
        break;
    case DEVICE_IPV6_ADDRESSES:
        describe_ipv6_addresses(text);
        break;
    case DEVICE_PORT_RANGE:
        proc_add_number(text, FIRST_EPHEMERAL_PORT, "\t");
        proc_add_number(text, FIRST_EPHEMERAL_PORT + EPHEMERAL_PORT_COUNT - 1, "\n");
        break;
    default:
        describe_routes(text);
    }
    return 0;
}
