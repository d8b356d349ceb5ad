#include "packet_wire.h"

#include "transcript.h"

#include <net/ethernet.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    V4_HEADER_SIZE = 20,
    V6_HEADER_SIZE = 40,
    FRAGMENT_HEADER_SIZE = 8,
    FRAGMENT_UNIT = 8,
    V4_MORE_FRAGMENTS = 0x2000,
    ARP_SIZE = 28,
    HIGHEST_TTL = 255,
    LARGEST_PACKET = UINT16_MAX,
};

enum fragment_order {
    IN_ORDER,
    REVERSED,
    FIRST_LOST,
    FIRST_REPEATED,
    ORDER_COUNT,
};

static const char own_hardware[ETH_ALEN] = {2, 0, 0, 0, 0, 1};

static int ends[2];
static bool is_tap;
static bool is_muted;
static bool has_lied;
static struct input damage;
static size_t first_fragment_size;
static enum fragment_order fragment_order;

uint32_t wire_get(const char *bytes, size_t size) {
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++) {
        number = number << 8 | (uint8_t)bytes[i];
    }
    return number;
}

void wire_put(char *bytes, size_t size, uint32_t number) {
    for (size_t i = size; i-- > 0; number >>= 8) {
        bytes[i] = (char)number;
    }
}

int wire_open(bool as_tap) {
    is_tap = as_tap;
    need(socketpair(AF_UNIX, (is_tap ? SOCK_SEQPACKET : SOCK_STREAM) | SOCK_NONBLOCK, 0, ends),
         "create a socket pair");
    return ends[1];
}

void wire_close(void) {
    close(ends[0]);
    ends[0] = -1;
}

bool wire_has_lied(void) {
    return has_lied;
}

/* ---- Sending ---- */

static void send_frame(uint16_t type, struct span head, struct span body) {
    char link_header[ETH_HLEN];
    uint16_t size = (uint16_t)(head.size + body.size);
    memset(link_header, UINT8_MAX, ETH_ALEN);
    link_header[0] = own_hardware[0]; /* The stack takes any address that is not a group's. */
    memcpy(link_header + ETH_ALEN, own_hardware, ETH_ALEN);
    wire_put(link_header + ETH_HLEN - 2, 2, type);
    struct iovec parts[] = {{is_tap ? link_header : (char *)&size, is_tap ? ETH_HLEN : sizeof size},
                            {head.bytes, head.size},
                            {body.bytes, body.size}};
    long sent = sendmsg(ends[0], &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, MSG_NOSIGNAL);
    has_lied |= sent > 0 && (size_t)sent < parts[0].iov_len + size;
}

static uint32_t sum_of(const char *bytes, size_t size) {
    uint32_t sum = size % 2 ? (uint32_t)(uint8_t)bytes[size - 1] << 8 : 0;
    for (size_t i = 0; i + 1 < size; i += 2) {
        sum += (uint32_t)(uint8_t)bytes[i] << 8 | (uint8_t)bytes[i + 1];
    }
    return sum;
}

static void put_checksum(char *place, uint32_t sum) {
    sum = (sum & UINT16_MAX) + (sum >> 16);
    wire_put(place, 2, ~(sum + (sum >> 16)));
}

static struct span write_header(char *header, const struct wire_packet *packet) {
    memset(header, 0, V6_HEADER_SIZE);
    if (address_is_v4(&packet->source)) {
        header[0] = 0x45;
        wire_put(header + 2, 2, V4_HEADER_SIZE + (uint32_t)packet->transport.size);
        wire_put(header + 8, 2, HIGHEST_TTL << 8 | packet->protocol);
        memcpy(header + 12, packet->source.bytes + V4_OFFSET, 4);
        memcpy(header + 16, packet->destination.bytes + V4_OFFSET, 4);
        return (struct span){header, V4_HEADER_SIZE};
    }
    header[0] = 0x60;
    wire_put(header + 4, 2, (uint32_t)packet->transport.size);
    wire_put(header + 6, 2, (uint32_t)packet->protocol << 8 | HIGHEST_TTL);
    memcpy(header + 8, packet->source.bytes, sizeof packet->source.bytes);
    memcpy(header + 24, packet->destination.bytes, sizeof packet->destination.bytes);
    return (struct span){header, V6_HEADER_SIZE};
}

static void apply_damage(struct span header, struct span transport) {
    while (damage.left > 0) {
        size_t offset = input_number(&damage, 1) % (header.size + transport.size);
        char *place =
            offset < header.size ? header.bytes + offset : transport.bytes + offset - header.size;
        *place = (char)input_number(&damage, 1);
        has_lied = true;
    }
}

static void seal_transport(struct span header, uint8_t protocol, struct span transport) {
    size_t offset = protocol == IPPROTO_UDP ? 6 : 2;
    char *place = transport.bytes + (protocol == IPPROTO_TCP ? 16 : offset);
    struct span addresses = span_after(header, header.size == V4_HEADER_SIZE ? 12 : 8);
    uint32_t pseudo_header =
        sum_of(addresses.bytes, addresses.size) + protocol + (uint32_t)transport.size;
    wire_put(place, 2, 0);
    put_checksum(place, sum_of(transport.bytes, transport.size) +
                            (protocol == IPPROTO_ICMP ? 0 : pseudo_header));
}

static void send_packet(struct span header, struct span body) {
    bool v4 = header.size == V4_HEADER_SIZE;
    if (v4) {
        wire_put(header.bytes + 10, 2, 0);
        put_checksum(header.bytes + 10, sum_of(header.bytes, header.size));
    }
    send_frame(v4 ? ETHERTYPE_IP : ETHERTYPE_IPV6, header, body);
}

static void send_fragment(const struct wire_packet *packet, uint32_t number, bool is_first) {
    char bytes[V6_HEADER_SIZE + FRAGMENT_HEADER_SIZE] = "";
    struct wire_packet part = *packet;
    uint32_t offset = is_first ? 0 : (uint32_t)first_fragment_size;
    part.transport = span_after(packet->transport, offset);
    part.transport.size = is_first ? first_fragment_size : part.transport.size;
    struct span header = write_header(bytes, &part);
    if (header.size == V4_HEADER_SIZE) {
        wire_put(bytes + 4, 2, number);
        wire_put(bytes + 6, 2, is_first ? V4_MORE_FRAGMENTS : offset / FRAGMENT_UNIT);
    } else {
        wire_put(bytes + 4, 2, FRAGMENT_HEADER_SIZE + (uint32_t)part.transport.size);
        bytes[6] = IPPROTO_FRAGMENT;
        bytes[V6_HEADER_SIZE] = (char)packet->protocol;
        wire_put(bytes + V6_HEADER_SIZE + 2, 2, is_first ? 1 : offset);
        wire_put(bytes + V6_HEADER_SIZE + 4, 4, number);
        header.size += FRAGMENT_HEADER_SIZE;
    }
    if (!is_first) {
        apply_damage(header, part.transport);
    }
    send_packet(header, part.transport);
}

static void send_fragments(const struct wire_packet *packet) {
    static uint32_t number;
    number++;
    if (fragment_order == FIRST_REPEATED) {
        send_fragment(packet, number, true);
    }
    if (fragment_order != FIRST_LOST) {
        send_fragment(packet, number, fragment_order != REVERSED);
    }
    send_fragment(packet, number, fragment_order == REVERSED);
}

void wire_send(const struct wire_packet *packet) {
    char bytes[V6_HEADER_SIZE];
    struct span header = write_header(bytes, packet);
    bool is_cut = is_tap && first_fragment_size > 0 && first_fragment_size < packet->transport.size;
    if (!is_cut) {
        apply_damage(header, packet->transport);
    }
    seal_transport(header, packet->protocol, packet->transport);
    if (is_cut) {
        send_fragments(packet);
    } else {
        send_packet(header, packet->transport);
    }
    first_fragment_size = 0;
}

void wire_damage_next(struct input *step) {
    damage = *step;
}

void wire_fragment_next(struct input *step) {
    first_fragment_size = (size_t)(uint8_t)step_number(step) * FRAGMENT_UNIT;
    fragment_order = (uint64_t)step_number(step) % ORDER_COUNT;
}

void wire_send_raw(struct input *step) {
    uint16_t type = (uint16_t)step_number(step);
    has_lied = true;
    send_frame(type, (struct span){(char *)step->next, step->left}, (struct span){"", 0});
}

void wire_mute_neighbours(struct input *step) {
    is_muted = step_number(step) % 2;
}

/* ---- Receiving ---- */

static void answer_arp(struct span request) {
    char reply[ARP_SIZE];
    if (request.size < ARP_SIZE || wire_get(request.bytes + 6, 2) != 1 ||
        memcmp(request.bytes + 14, request.bytes + 24, 4) == 0) {
        return; /* It is no request, or only an announcement. */
    }
    memcpy(reply, request.bytes, 6);
    wire_put(reply + 6, 2, 2);
    memcpy(reply + 8, own_hardware, ETH_ALEN);
    memcpy(reply + 14, request.bytes + 24, 4);
    memcpy(reply + 18, request.bytes + 8, ETH_ALEN + 4);
    send_frame(ETHERTYPE_ARP, (struct span){reply, sizeof reply}, (struct span){"", 0});
}

static void answer_solicitation(const struct wire_packet *request) {
    char reply[32] = {(char)ND_NEIGHBOR_ADVERT, [4] = 0x60, [24] = ND_OPT_TARGET_LINKADDR, 1};
    struct wire_packet packet = {IPPROTO_ICMPV6, .destination = request->source,
                                 .transport = {reply, sizeof reply}};
    memcpy(packet.source.bytes, request->transport.bytes + 8, sizeof packet.source.bytes);
    memcpy(reply + 8, packet.source.bytes, sizeof packet.source.bytes);
    memcpy(reply + 26, own_hardware, ETH_ALEN);
    wire_send(&packet);
}

/* Returns false for a fragment. */
static bool parse(struct span bytes, struct wire_packet *packet) {
    bool v4 = bytes.size > 0 && bytes.bytes[0] >> 4 == 4;
    size_t header_size = v4 ? V4_HEADER_SIZE : V6_HEADER_SIZE;
    size_t skipped = v4 ? V4_OFFSET : 0;
    size_t address_size = sizeof packet->source.bytes - skipped;
    expect(bytes.size > header_size &&
               wire_get(bytes.bytes + (v4 ? 2 : 4), 2) == bytes.size - (v4 ? 0 : header_size),
           "a packet is as long as it says");
    *packet = (struct wire_packet){(uint8_t)bytes.bytes[v4 ? 9 : 6], address_wildcard(v4),
                                   address_wildcard(v4), span_after(bytes, header_size), bytes};
    memcpy(packet->source.bytes + skipped, packet->transport.bytes - 2 * address_size,
           address_size);
    memcpy(packet->destination.bytes + skipped, packet->transport.bytes - address_size,
           address_size);
    if (v4 ? wire_get(bytes.bytes + 6, 2) % (2 * V4_MORE_FRAGMENTS) != 0
           : packet->protocol == IPPROTO_FRAGMENT) {
        return false;
    }
    packet->source.port = (uint16_t)wire_get(packet->transport.bytes, 2);
    packet->destination.port = (uint16_t)wire_get(packet->transport.bytes + 2, 2);
    return true;
}

static void take_packet(struct span bytes, void (*take)(const struct wire_packet *packet)) {
    struct wire_packet packet;
    if (!parse(bytes, &packet)) {
        return;
    }
    if (packet.protocol != IPPROTO_ICMPV6 ||
        (uint8_t)packet.transport.bytes[0] != ND_NEIGHBOR_SOLICIT) {
        take(&packet);
    } else if (!is_muted) {
        answer_solicitation(&packet);
    }
}

static void take_frame(struct span frame, void (*take)(const struct wire_packet *packet)) {
    if (wire_get(frame.bytes + ETH_HLEN - 2, 2) != ETHERTYPE_ARP) {
        take_packet(span_after(frame, ETH_HLEN), take);
    } else if (!is_muted) {
        answer_arp(span_after(frame, ETH_HLEN));
    }
}

/* Returns what is left of a packet that has not come whole. */
static struct span take_stream(struct span rest, void (*take)(const struct wire_packet *packet)) {
    for (uint16_t size; rest.size >= sizeof size; rest = span_after(rest, sizeof size + size)) {
        memcpy(&size, rest.bytes, sizeof size);
        if (rest.size < sizeof size + size) {
            break;
        }
        take_packet((struct span){rest.bytes + sizeof size, size}, take);
    }
    return rest;
}

bool wire_receive(void (*take)(const struct wire_packet *packet)) {
    static char inbox[2 * LARGEST_PACKET];
    static size_t kept;
    bool has_received = false;
    for (long size; (size = recv(ends[0], inbox + kept, sizeof inbox - kept, 0)) > 0;) {
        has_received = true;
        if (is_tap) {
            take_frame((struct span){inbox, (size_t)size}, take);
        } else {
            struct span rest = take_stream((struct span){inbox, kept + (size_t)size}, take);
            memmove(inbox, rest.bytes, kept = rest.size);
        }
    }
    return has_received;
}
