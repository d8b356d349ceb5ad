/* Addresses in the form that the host's socket calls take. */
#pragma once

#include "ipc/address.h"

#include <netinet/in.h>

union host_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static inline int family_of(const struct address *address) {
    return address_is_v4(address) ? AF_INET : AF_INET6;
}

/* Returns the size of what it has filled in. */
static inline socklen_t host_address_from(const struct address *address, union host_address *host) {
    memset(host, 0, sizeof *host);
    host->v4.sin_port = htons(address->port); /* Both families keep it in the same place. */
    if (address_is_v4(address)) {
        host->v4.sin_family = AF_INET;
        memcpy(&host->v4.sin_addr, address->bytes + V4_OFFSET, sizeof host->v4.sin_addr);
        return sizeof host->v4;
    }
    host->v6.sin6_family = AF_INET6;
    memcpy(&host->v6.sin6_addr, address->bytes, sizeof address->bytes);
    return sizeof host->v6;
}

static inline struct address address_from_host(const union host_address *host) {
    struct address address = address_at_port(address_wildcard(true), ntohs(host->v4.sin_port));
    if (host->any.sa_family == AF_INET6) {
        memcpy(address.bytes, &host->v6.sin6_addr, sizeof address.bytes);
    } else {
        memcpy(address.bytes + V4_OFFSET, &host->v4.sin_addr, sizeof host->v4.sin_addr);
    }
    return address;
}
