/*
 * Addresses that stand for names. A connection to the gateway or through the upstream proxy is
 * routed by its name, but a program connects to an address, which real sites may share or which the
 * host may have no way to look up. So the resolver gives each such name an address of its own, in
 * a reserved range that leads nowhere else.
 */
#pragma once

#include "ipc/dns.h"

struct virtual_name {
    struct address address;
    bool has_real_address;
    struct address real_address; /* for the name's ports that are reached directly */
    char name[DNS_NAME_SIZE];    /* in lower case */
};

/* Whether it is in that range. Without a gateway or a proxy, no address is. */
bool address_is_virtual(const struct address *address);

/* NULL unless the address stands for a name. When there are too many, the oldest give way. */
const struct virtual_name *virtual_name_at(const struct address *address);

/* Returns the name's address. With NULL, a real address that is known already stays. */
struct address virtual_name_add(const char *name, const struct address *real_address);
