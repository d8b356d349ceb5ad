/*
 * The network interfaces that a guest sees: a loopback, and with a way out, one more that has
 * link-local addresses. The host's own addresses are none of the guest's business.
 */
#pragma once

#include "guest_memory.h"
#include "ipc/address.h"

enum {
    LOOPBACK_INDEX = 1,
    OUTWARD_INDEX = 2,
    HARDWARE_ADDRESS_SIZE = 6,
    TRANSMIT_QUEUE_LENGTH = 1000,
};

struct interface_address {
    struct address address;
    uint8_t prefix_length;
};

struct interface {
    int index;
    char name[16];
    uint32_t flags;
    uint32_t mtu;
    uint16_t hardware_type;
    uint8_t hardware_address[HARDWARE_ADDRESS_SIZE];
    struct interface_address v4;
    struct interface_address v6;
};

/* Indices count from 1, without gaps. Each returns NULL if there is no such interface. */
const struct interface *interface_at(int index);
const struct interface *interface_named(const char *name);

/* All zeros for the loopback. */
struct address interface_broadcast(const struct interface *interface);

/* Whether what is sent there stays in the sandbox. */
bool address_is_own(const struct address *address);

/* The address, without a port, from which `peer` is reached. */
struct address address_source_for(const struct address *peer);

/* The SIOCGIF requests, which any socket answers. Others give -ENOTTY. */
long interface_control(unsigned command, guest_ptr argument);
