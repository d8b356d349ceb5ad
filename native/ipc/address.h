/* The one form in which the sandbox keeps a network address. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct address {
    uint8_t bytes[16]; /* IPv6, with IPv4 mapped into it */
    uint16_t port;     /* in host order */
};

enum {
    V4_OFFSET = 12
};

static inline struct address address_v4(uint8_t a, uint8_t b, uint8_t c, uint8_t d) {
    return (struct address){.bytes = {[10] = 0xff, 0xff, a, b, c, d}};
}

static inline struct address address_wildcard(bool v4) {
    return v4 ? address_v4(0, 0, 0, 0) : (struct address){0};
}

static inline struct address address_loopback(bool v4) {
    return v4 ? address_v4(127, 0, 0, 1) : (struct address){.bytes = {[15] = 1}};
}

/* Stands for the host's loopback. It is link-local, so no CIDR rule covers it. */
#define HOST_NAME "host.liteshield.internal"
#define HOST_ADDRESS_TEXT "169.254.1.2"
static inline struct address address_of_host(void) {
    return address_v4(169, 254, 1, 2);
}

static inline struct address address_at_port(struct address address, uint16_t port) {
    address.port = port;
    return address;
}

static inline bool address_is_v4(const struct address *address) {
    return memcmp(address->bytes, address_wildcard(true).bytes, V4_OFFSET) == 0;
}

static inline bool address_same_host(const struct address *first, struct address second) {
    return memcmp(first->bytes, second.bytes, sizeof first->bytes) == 0;
}

static inline bool address_same(const struct address *first, const struct address *second) {
    return first->port == second->port && address_same_host(first, *second);
}

static inline bool address_is_wildcard(const struct address *address) {
    return address_same_host(address, address_wildcard(address_is_v4(address)));
}

static inline bool address_is_loopback(const struct address *address) {
    return address_is_v4(address) ? address->bytes[V4_OFFSET] == 127
                                  : address_same_host(address, address_loopback(false));
}
