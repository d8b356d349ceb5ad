/* The workload's eth0, and the addresses on it. */
#pragma once

#include "ipc/address.h"

/* Gives the workload its eth0. Returns whether that has IPv6. */
bool gateway_setup(int network_fd);

/* The workload's addresses on eth0. */
static inline struct address address_of_workload(bool v4) {
    return v4 ? address_v4(169, 254, 1, 1)
              : (struct address){.bytes = {0xfd, 0x00, 0x6c, 0x73, [15] = 1}};
}

/*
 * Only a local address can connect to ::1. So that a client from elsewhere does not appear to be on
 * the loopback, those of fd00:6c73:4::/96 are local too, and it gets the one that ends in its own.
 */
enum {
    MAPPED_PREFIX_LENGTH = 96
};

static inline struct address address_mapped_from(const struct address *v4_client) {
    struct address address = {.bytes = {0xfd, 0x00, 0x6c, 0x73, 0x00, 0x04}};
    memcpy(address.bytes + V4_OFFSET, v4_client->bytes + V4_OFFSET,
           sizeof address.bytes - V4_OFFSET);
    return address;
}

/* The kernel derives it from the hardware address. */
static inline struct address address_on_link(void) {
    return (struct address){.bytes = {0xfe, 0x80, [10] = 0x6c, 0xff, 0xfe, 0x73, 0x00, 0x01}};
}

/* Where the gateway reaches a listener. Only IPv4 can be routed to a loopback address. */
static inline struct address address_from_gateway(bool v4, uint16_t port) {
    return address_at_port(v4 ? address_loopback(true) : address_of_workload(false), port);
}

enum {
    MARK_OWN_ICMP = 1 /* The gateway sends no ICMP without it. */
};
