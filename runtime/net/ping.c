/*
 * Ping sockets. The sandbox's own addresses answer an echo request at once, so sending one puts
 * the reply in the sender's ring. A socket's port is the identifier in its requests.
 */
#include "net/sockets.h"

#include "net/interfaces.h"
#include "requests.h"
#include "text.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

enum {
    LARGEST_V4_ECHO = 65515
};

/* ICMPv6 has the same layout. */
struct echo_header {
    uint8_t type;
    uint8_t code;
    uint16_t checksum;
    uint16_t identifier;
    uint16_t sequence;
};

/* The internet's checksum is a sum of pairs of bytes, and comes out right in either byte order. */
static uint64_t sum_of(const void *start, size_t size) {
    const uint8_t *bytes = start;
    uint64_t sum = 0;
    for (size_t i = 0; i < size; i++) {
        sum += (uint64_t)bytes[i] << i % 2 * 8;
    }
    return sum;
}

static long sum_of_payload(struct transfer payload) {
    uint64_t sum = 0;
    while (payload.left > 0) {
        uint8_t part[256];
        size_t size = smaller(payload.left, sizeof part);
        if (transfer_load(&payload, part, size) < 0) {
            return -EFAULT;
        }
        sum += sum_of(part, size);
    }
    return (long)sum;
}

/* ICMPv6's checksum also covers the addresses, the size and the protocol. */
static uint64_t sum_of_envelope(const struct origin *origin, size_t size) {
    if (address_is_v4(&origin->source)) {
        return 0;
    }
    return sum_of(origin->source.bytes, sizeof origin->source.bytes) +
           sum_of(origin->target.bytes, sizeof origin->target.bytes) +
           __builtin_bswap16((uint16_t)size) + __builtin_bswap16(IPPROTO_ICMPV6);
}

static uint16_t checksum_from(uint64_t sum) {
    while (sum > UINT16_MAX) {
        sum = (sum & UINT16_MAX) + (sum >> 16);
    }
    return (uint16_t)~sum;
}

/* With the lock held. A reply that does not fit is lost. */
static long reply(uint32_t endpoint, struct address target, struct echo_header header,
                  struct transfer *payload) {
    const struct socket *socket = socket_at(endpoint);
    bool v4 = address_is_v4(&target);
    if (!socket->is_bound && socket_bind(endpoint, socket->local) < 0) {
        return -EAGAIN;
    }
    long sum = sum_of_payload(*payload);
    if (sum < 0) {
        return sum;
    }
    struct origin origin = {
        .source = address_at_port(target, 0),
        .target = address_is_wildcard(&socket->local) ? address_source_for(&target) : socket->local,
        .hop_limit = DEFAULT_HOP_LIMIT,
        .traffic_class = (uint8_t)(v4 ? socket_option(socket, IPPROTO_IP, IP_TOS)
                                      : socket_option(socket, IPPROTO_IPV6, IPV6_TCLASS)),
    };
    header.type = v4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
    header.identifier = __builtin_bswap16(socket->local.port);
    header.checksum = 0;
    header.checksum = checksum_from((uint64_t)sum + sum_of(&header, sizeof header) +
                                    sum_of_envelope(&origin, sizeof header + payload->left));
    long result = record_put_prefixed(endpoint, &origin, &header, sizeof header, payload);
    return result == -EFAULT ? result : 0;
}

static long read_request(bool v4, struct transfer *transfer, struct echo_header *header) {
    if (transfer->left > (v4 ? LARGEST_V4_ECHO : LARGEST_PAYLOAD)) {
        return -EMSGSIZE;
    }
    if (transfer->left < sizeof *header) {
        return -EINVAL;
    }
    if (transfer_load(transfer, header, sizeof *header) < 0) {
        return -EFAULT;
    }
    return header->type == (v4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST) && header->code == 0 ? 0 : -EINVAL;
}

long ping_check_route(const struct socket *socket, struct address *target) {
    if (address_is_v4(target) != (socket->settings.family == AF_INET)) {
        return -EINVAL;
    }
    if (address_is_wildcard(target)) {
        *target = address_at_port(address_loopback(address_is_v4(target)), target->port);
    }
    return address_is_own(target)
               ? 0
               : unsupported_until(REMEDY_NONE, "ping beyond the loopback", -ENETUNREACH);
}

long ping_send(uint32_t endpoint, struct transfer *transfer) {
    const struct socket *socket = socket_at(endpoint);
    bool is_addressed = transfer->envelope && transfer->envelope->is_addressed;
    struct address target = is_addressed ? transfer->envelope->address : socket->peer;
    long size = (long)transfer->left;
    struct echo_header header;
    long result = read_request(socket->settings.family == AF_INET, transfer, &header);
    if (result == 0 && !is_addressed && address_is_wildcard(&target)) {
        return -EDESTADDRREQ;
    }
    result = result < 0 ? result : ping_check_route(socket, &target);
    if (result == 0) {
        tables_lock();
        result = reply(endpoint, target, header, transfer);
        tables_unlock();
    }
    return result < 0 ? result : size;
}
