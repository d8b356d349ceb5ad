#include "net/socket_addresses.h"

#include "host.h"
#include "net/interfaces.h"
#include "text.h"

#include <netinet/in.h>

enum {
    SHORTEST_V6_SIZE = 24, /* without the scope */
};

union socket_address {
    struct sockaddr_storage storage;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

long address_read(int family, guest_ptr bytes, int size, struct address *address) {
    union socket_address given = {0};
    if (size < 0 || (size_t)size > sizeof given) {
        return -EINVAL;
    }
    if (copy_in(&given, bytes, (size_t)size) < 0) {
        return -EFAULT;
    }
    if ((size_t)size < (family == AF_INET ? sizeof given.v4 : SHORTEST_V6_SIZE)) {
        return -EINVAL;
    }
    if (given.storage.ss_family != family) {
        return -EAFNOSUPPORT;
    }
    *address = address_wildcard(true);
    address->port = __builtin_bswap16(given.v4.sin_port);
    if (family == AF_INET) {
        memcpy(address->bytes + V4_OFFSET, &given.v4.sin_addr, sizeof given.v4.sin_addr);
    } else {
        memcpy(address->bytes, &given.v6.sin6_addr, sizeof address->bytes);
    }
    return 0;
}

long address_write(int family, const struct address *address, guest_ptr bytes,
                   guest_ptr size_address) {
    union socket_address answer = {.storage.ss_family = (sa_family_t)family};
    int size = sizeof answer.v6;
    if (family == AF_INET) {
        size = sizeof answer.v4;
        answer.v4.sin_port = __builtin_bswap16(address->port);
        memcpy(&answer.v4.sin_addr, address->bytes + V4_OFFSET, sizeof answer.v4.sin_addr);
    } else {
        answer.v6.sin6_port = __builtin_bswap16(address->port);
        memcpy(&answer.v6.sin6_addr, address->bytes, sizeof address->bytes);
        answer.v6.sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(&answer.v6.sin6_addr) ? OUTWARD_INDEX : 0;
    }
    return write_sized(&answer, (size_t)size, bytes, size_address);
}

long write_sized(const void *value, size_t size, guest_ptr bytes, guest_ptr size_address) {
    int whole = (int)size;
    int room;
    if (copy_in(&room, size_address, sizeof room) < 0) {
        return -EFAULT;
    }
    if (room < 0) {
        return -EINVAL;
    }
    long result = copy_out(bytes, value, smaller((size_t)room, size));
    return result < 0 ? result : copy_out(size_address, &whole, sizeof whole);
}

void address_format(const struct address *address, struct text *line) {
    if (address_same_host(address, address_of_host())) {
        text_add(line, "host:");
        text_add_number(line, address->port, 10);
        return;
    }
    bool v4 = address_is_v4(address);
    for (int i = V4_OFFSET; v4 && i < 16; i++) {
        text_add(line, i > V4_OFFSET ? "." : "");
        text_add_number(line, address->bytes[i], 10);
    }
    for (int i = 0; !v4 && i < 16; i += 2) {
        text_add(line, i > 0 ? ":" : "[");
        text_add_number(line, (uint64_t)address->bytes[i] << 8 | address->bytes[i + 1], 16);
    }
    text_add(line, v4 ? ":" : "]:");
    text_add_number(line, address->port, 10);
}
