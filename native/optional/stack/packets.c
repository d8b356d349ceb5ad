/* lwIP ignores ICMP's errors, and the NAT service speaks for addresses that are not its own. */
#include "optional/stack/stack.h"

#include <errno.h>
#include <lwip/ip.h>
#include <lwip/prot/icmp.h>
#include <lwip/prot/icmp6.h>
#include <lwip/prot/tcp.h>
#include <lwip/prot/udp.h>

enum {
    SHORT_HEADER_SIZE = 8, /* all of UDP's and ICMP's, and what ICMP must quote of any other */
    V4_ADMINISTRATIVELY_PROHIBITED = 13,
};

static const struct failure {
    int error;
    uint8_t v4_code;
    uint8_t v6_code;
} failures[] = {
    {ECONNREFUSED, 3, ICMP6_DUR_PORT},
    {ENETUNREACH, 0, ICMP6_DUR_NO_ROUTE},
    {EACCES, V4_ADMINISTRATIVELY_PROHIBITED, ICMP6_DUR_PROHIBITED},
    {EHOSTUNREACH, 1, ICMP6_DUR_ADDRESS}, /* and every other */
};

static const struct failure *const last_failure = &failures[sizeof failures / sizeof *failures - 1];

/* Each returns the size of the header, or 0. */

static size_t parse_v4(struct span bytes, struct ip_packet *packet) {
    const struct ip_hdr *header = (const struct ip_hdr *)bytes.bytes;
    if (bytes.size < IP_HLEN || IPH_HL_BYTES(header) < IP_HLEN) {
        return 0;
    }
    packet->protocol = IPH_PROTO(header);
    packet->source = packet->destination = address_wildcard(true);
    memcpy(packet->source.bytes + V4_OFFSET, &header->src, sizeof header->src);
    memcpy(packet->destination.bytes + V4_OFFSET, &header->dest, sizeof header->dest);
    return IPH_OFFSET_BYTES(header) ? 0 : IPH_HL_BYTES(header);
}

static size_t parse_v6(struct span bytes, struct ip_packet *packet) {
    const struct ip6_hdr *header = (const struct ip6_hdr *)bytes.bytes;
    if (bytes.size < IP6_HLEN) {
        return 0;
    }
    packet->protocol = IP6H_NEXTH(header);
    memcpy(packet->source.bytes, &header->src, sizeof header->src);
    memcpy(packet->destination.bytes, &header->dest, sizeof header->dest);
    return IP6_HLEN;
}

bool packet_parse(struct span bytes, struct ip_packet *packet) {
    *packet = (struct ip_packet){.whole = bytes};
    int version = bytes.size ? IP_HDR_GET_VERSION(bytes.bytes) : 0;
    size_t header = version == 4 ? parse_v4(bytes, packet) : 0;
    header = version == 6 ? parse_v6(bytes, packet) : header;
    if (header == 0 || bytes.size < header + SHORT_HEADER_SIZE) {
        return false;
    }
    packet->transport = (struct span){bytes.bytes + header, bytes.size - header};
    if (packet->protocol == IP_PROTO_TCP || packet->protocol == IP_PROTO_UDP) {
        const struct udp_hdr *ports = (const struct udp_hdr *)packet->transport.bytes;
        packet->source.port = lwip_ntohs(ports->src);
        packet->destination.port = lwip_ntohs(ports->dest);
    }
    return true;
}

static struct span after_short_header(struct span transport) {
    return (struct span){transport.bytes + SHORT_HEADER_SIZE, transport.size - SHORT_HEADER_SIZE};
}

int packet_failure(const struct ip_packet *packet, struct ip_packet *quoted) {
    const uint8_t *icmp = (const uint8_t *)packet->transport.bytes;
    bool v4 = address_is_v4(&packet->source);
    if (packet->protocol != (v4 ? IP_PROTO_ICMP : IP6_NEXTH_ICMP6) ||
        icmp[0] != (v4 ? ICMP_DUR : ICMP6_TYPE_DUR) ||
        !packet_parse(after_short_header(packet->transport), quoted)) {
        return 0;
    }
    const struct failure *failure = failures;
    while (failure < last_failure && icmp[1] != (v4 ? failure->v4_code : failure->v6_code)) {
        failure++;
    }
    return failure->error;
}

bool packet_opens_connection(const struct ip_packet *packet) {
    const struct tcp_hdr *header = (const struct tcp_hdr *)packet->transport.bytes;
    return packet->protocol == IP_PROTO_TCP && packet->transport.size >= TCP_HLEN &&
           (TCPH_FLAGS(header) & (TCP_SYN | TCP_ACK | TCP_RST)) == TCP_SYN;
}

static void send_packet(uint8_t protocol, const struct address *source,
                        const struct address *destination, const void *header, struct span body) {
    size_t size = SHORT_HEADER_SIZE + body.size;
    bool fits = size + (address_is_v4(source) ? IP_HLEN : IP6_HLEN) <= UINT16_MAX;
    struct pbuf *packet = fits ? pbuf_alloc(PBUF_IP, (u16_t)size, PBUF_RAM) : NULL;
    if (!packet) {
        return;
    }
    memcpy(mempcpy(packet->payload, header, SHORT_HEADER_SIZE), body.bytes, body.size);
    ip_addr_t from = lwip_address(source);
    ip_addr_t to = lwip_address(destination);
    ip_output_if_src(packet, &from, &to, IP_DEFAULT_TTL, 0, protocol, &stack_interface);
    pbuf_free(packet);
}

static struct udp_hdr ports_of(const struct address *source, const struct address *destination) {
    return (struct udp_hdr){.src = lwip_htons(source->port), .dest = lwip_htons(destination->port)};
}

void packet_send_datagram(const struct address *source, const struct address *destination,
                          struct span payload) {
    struct udp_hdr header = ports_of(source, destination);
    header.len = lwip_htons((u16_t)(UDP_HLEN + payload.size));
    send_packet(IP_PROTO_UDP, source, destination, &header, payload);
}

/* Returns the end of the header that it writes. */
static char *quote_addresses(char *quote, uint8_t protocol, const struct address *source,
                             const struct address *destination) {
    if (address_is_v4(source)) {
        struct ip_hdr header = {._proto = protocol};
        IPH_VHL_SET(&header, 4, IP_HLEN / 4);
        memcpy(&header.src, source->bytes + V4_OFFSET, sizeof header.src);
        memcpy(&header.dest, destination->bytes + V4_OFFSET, sizeof header.dest);
        return mempcpy(quote, &header, sizeof header);
    }
    struct ip6_hdr header = {._nexth = protocol};
    IP6H_VTCFL_SET(&header, 6, 0, 0);
    memcpy(&header.src, source->bytes, sizeof header.src);
    memcpy(&header.dest, destination->bytes, sizeof header.dest);
    return mempcpy(quote, &header, sizeof header);
}

void packet_send_failure(uint8_t protocol, const struct address *sender,
                         const struct address *target, int error) {
    const struct failure *failure = failures;
    while (failure < last_failure && failure->error != error) {
        failure++;
    }
    bool v4 = address_is_v4(sender);
    uint8_t header[SHORT_HEADER_SIZE] = {v4 ? ICMP_DUR : ICMP6_TYPE_DUR,
                                         v4 ? failure->v4_code : failure->v6_code};
    char quote[IP6_HLEN + SHORT_HEADER_SIZE];
    struct udp_hdr ports = ports_of(sender, target);
    char *end = mempcpy(quote_addresses(quote, protocol, sender, target), &ports, sizeof ports);
    send_packet(v4 ? IP_PROTO_ICMP : IP6_NEXTH_ICMP6, target, sender, header,
                (struct span){quote, (size_t)(end - quote)});
}
