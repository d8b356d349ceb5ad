#include "lib/network/virtual_names.h"

#include "lib/service/service.h"

#include <ctype.h>
#include <strings.h>

enum {
    MAX_NAMES = 4096,
    NETWORK = 248, /* The workloads of a composition have 240.0.0.0/5. */
};

static struct virtual_name names[MAX_NAMES];
static uint32_t last_number; /* An address holds its low 24 bits, which choose the slot too. */

bool address_is_virtual(const struct address *address) {
    bool has_any = plan->gateway.host_count > 0 || plan->upstream.name;
    return has_any && address_is_v4(address) && address->bytes[V4_OFFSET] == NETWORK;
}

const struct virtual_name *virtual_name_at(const struct address *address) {
    const uint8_t *bytes = address->bytes + V4_OFFSET;
    const struct virtual_name *known = &names[(bytes[2] << 8 | bytes[3]) % MAX_NAMES];
    return address_is_virtual(address) && address_same_host(address, known->address) ? known : NULL;
}

static struct virtual_name *find(const char *name) {
    for (size_t i = 0; i < MAX_NAMES && i <= last_number; i++) {
        if (strcasecmp(names[i].name, name) == 0) {
            return &names[i];
        }
    }
    return NULL;
}

static struct virtual_name *create(const char *name) {
    uint32_t number = ++last_number;
    struct virtual_name *created = &names[number % MAX_NAMES];
    *created =
        (struct virtual_name){.address = address_v4(NETWORK, (uint8_t)(number >> 16),
                                                    (uint8_t)(number >> 8), (uint8_t)number)};
    for (size_t i = 0; name[i] && i < DNS_NAME_SIZE - 1; i++) {
        created->name[i] = (char)tolower((uint8_t)name[i]);
    }
    return created;
}

struct address virtual_name_add(const char *name, const struct address *real_address) {
    struct virtual_name *known = find(name);
    if (!known) {
        known = create(name);
    }
    if (real_address) {
        known->has_real_address = true;
        known->real_address = *real_address;
    }
    return known->address;
}
