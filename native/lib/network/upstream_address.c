#include "lib/network/upstream_address.h"

#include "lib/network/virtual_names.h"
#include "lib/service/service.h"

struct address upstream_addresses[MAX_UPSTREAM_ADDRESSES];
size_t upstream_address_count;

bool upstream_carries(const struct address *asked) {
    return plan->upstream.name && !address_same_host(asked, address_of_host());
}

/* The guest knows the host's loopback under another address. */
static bool leads_to(const struct address *asked, const struct address *known) {
    bool is_on_host = address_is_loopback(known) || address_is_wildcard(known);
    return address_same_host(asked, is_on_host ? address_of_host() : *known);
}

bool upstream_is_at(const struct address *asked) {
    if (!plan->upstream.name || asked->port != plan->upstream.port) {
        return false;
    }
    const struct virtual_name *known = virtual_name_at(asked);
    if (known) {
        return strcmp(known->name, plan->upstream.name) == 0;
    }
    for (size_t i = 0; i < upstream_address_count; i++) {
        if (leads_to(asked, &upstream_addresses[i])) {
            return true;
        }
    }
    /* A connection to the host's loopback is made at once, so it cannot wait for the lookup. */
    return upstream_address_count == 0 && !upstream_carries(asked);
}
