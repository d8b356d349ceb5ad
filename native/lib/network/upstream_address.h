/* Where the proxy of `network.upstream` is, and what goes through it. */
#pragma once

#include "ipc/address.h"

#include <stddef.h>

enum {
    MAX_UPSTREAM_ADDRESSES = 8
};

/* upstream.c finds them, and keeps them up to date. They have no port. */
extern struct address upstream_addresses[MAX_UPSTREAM_ADDRESSES];
extern size_t upstream_address_count;

/* Whether a TCP connection to that address of the guest's would go through the proxy. */
bool upstream_carries(const struct address *asked);

/* Whether that is the proxy itself, as far as its addresses are known yet. */
bool upstream_is_at(const struct address *asked);
