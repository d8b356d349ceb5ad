#include "packet_peers.h"

#include "outside.h"
#include "transcript.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    SHORT_HEADER_SIZE = 8, /* of UDP and ICMP */
    TCP_HEADER_SIZE = 20,
    LONGEST_OPTIONS = 40,
    LONGEST_PAYLOAD = 65000,
    PERIOD = 251, /* of the streams' bytes. It is prime, so no usual size is a multiple. */
};

struct conversation conversations[MAX_CONVERSATIONS];
size_t conversation_count;
uint32_t peers_first_number;

/* The offsets at which any stream has been ended, in each direction. */
static struct ends {
    size_t count;
    uint32_t offsets[MAX_STEPS];
} peers_ends, stacks_ends;

static bool has_sent_past_end; /* so that no place is the right one for that end */

static char outgoing[TCP_HEADER_SIZE + LONGEST_OPTIONS + LONGEST_PAYLOAD];

/* ---- Streams ---- */

struct span stream_bytes(size_t offset, size_t size) {
    static char pattern[PERIOD + UINT16_MAX];
    static size_t filled;
    size = MIN(size, UINT16_MAX);
    for (; filled < PERIOD + size; filled++) {
        pattern[filled] = (char)(filled % PERIOD);
    }
    return (struct span){pattern + offset % PERIOD, size};
}

struct span stream_room_for(size_t size) {
    static char room[UINT16_MAX];
    return (struct span){room, MIN(size, sizeof room)};
}

static void note_end(struct ends *ends, size_t offset) {
    if (ends->count < MAX_STEPS) {
        ends->offsets[ends->count++] = (uint32_t)offset;
    }
}

static bool has_end_at(const struct ends *ends, size_t offset) {
    for (size_t i = 0; i < ends->count; i++) {
        if (ends->offsets[i] == offset) {
            return true;
        }
    }
    return false;
}

static bool is_at(size_t offset, struct span data) {
    return span_starts_with(data, stream_bytes(offset, data.size));
}

void stream_check_read(size_t offset, struct span data) {
    if (!wire_has_lied()) {
        expect(is_at(offset, data), "a stream is read as the peer has sent it");
        expect(data.size > 0 || has_sent_past_end || has_end_at(&peers_ends, offset),
               "a stream ends in order only where the peer has ended it");
    }
}

void stream_note_end(size_t offset) {
    note_end(&stacks_ends, offset);
}

/* ---- What the stack sends ---- */

/* NULL if there are too many. */
static struct conversation *find(uint8_t protocol, const struct address *peer,
                                 const struct address *stack) {
    for (struct conversation *known = conversations; known < conversations + conversation_count;
         known++) {
        if (known->protocol == protocol && address_same(&known->peer, peer) &&
            address_same(&known->stack, stack)) {
            return known;
        }
    }
    if (conversation_count == MAX_CONVERSATIONS) {
        return NULL;
    }
    conversations[conversation_count] = (struct conversation){.protocol = protocol,
                                                              .peer = *peer,
                                                              .stack = *stack,
                                                              .next_sent = peers_first_number + 1,
                                                              .earliest_end = INT32_MAX};
    return &conversations[conversation_count++];
}

static void take_segment(struct conversation *conversation, struct span segment) {
    uint32_t number = wire_get(segment.bytes + 4, 4);
    uint8_t flags = (uint8_t)segment.bytes[13];
    struct span data = span_after(segment, (size_t)((uint8_t)segment.bytes[12] >> 4) * 4);
    if (flags & TH_SYN) {
        conversation->was_opened_by_stack |= !(flags & TH_ACK);
        conversation->stacks_first = conversation->next_expected = number + 1;
        return;
    }
    uint32_t offset = number - conversation->stacks_first;
    if (!wire_has_lied()) {
        expect(is_at(offset, data), "a stream is sent as it was written");
        expect(!(flags & TH_FIN) || has_end_at(&stacks_ends, offset + data.size),
               "a stream ends in order only where its writer has ended it");
    }
    if (number == conversation->next_expected) {
        conversation->next_expected += (uint32_t)data.size + (flags & TH_FIN ? 1 : 0);
    }
}

static void take_packet(const struct wire_packet *packet) {
    bool has_ports = packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP;
    struct conversation *conversation =
        has_ports ? find(packet->protocol, &packet->destination, &packet->source) : NULL;
    if (!conversation) {
        return;
    }
    memcpy(conversation->last_packet, packet->whole.bytes,
           MIN(packet->whole.size, sizeof conversation->last_packet));
    if (packet->protocol == IPPROTO_TCP) {
        take_segment(conversation, packet->transport);
    } else {
        conversation->was_opened_by_stack = true;
    }
}

bool peers_listen(void) {
    return wire_receive(take_packet);
}

/* ---- What the peers send ---- */

void peer_start(struct input *step) {
    uint8_t protocol = step_number(step) % 2 ? IPPROTO_UDP : IPPROTO_TCP;
    struct address peer = outside_take_address(step);
    struct address stack = outside_take_address(step);
    if (address_is_v4(&peer) == address_is_v4(&stack)) {
        find(protocol, &peer, &stack);
    }
}

static struct conversation *take_conversation(struct input *step) {
    uint64_t age = (uint64_t)step_number(step);
    return conversation_count ? &conversations[conversation_count - 1 - age % conversation_count]
                              : NULL;
}

static void send_outgoing(const struct conversation *conversation, uint8_t protocol,
                          size_t header_size, struct span payload) {
    memcpy(outgoing + header_size, payload.bytes, payload.size);
    wire_send(&(struct wire_packet){protocol, conversation->peer, conversation->stack,
                                    .transport = {outgoing, header_size + payload.size}});
}

static void note_extent(struct conversation *conversation, int32_t extent, bool is_end) {
    conversation->furthest_sent = MAX(conversation->furthest_sent, extent);
    if (is_end) {
        conversation->earliest_end = MIN(conversation->earliest_end, extent);
        note_end(&peers_ends, (size_t)extent);
    }
    has_sent_past_end |= conversation->furthest_sent > conversation->earliest_end;
}

/* The step has the flags, the two distances, what the window lacks of its most, and the options. */
static void send_segment(struct conversation *conversation, size_t size, struct input *step) {
    uint8_t flags = (uint8_t)step_number(step);
    uint32_t distance = (uint32_t)step_number(step);
    uint32_t offset =
        flags & TH_SYN ? 0 : conversation->next_sent + distance - peers_first_number - 1;
    wire_put(outgoing + 4, 4, peers_first_number + (flags & TH_SYN ? 0 : 1 + offset));
    wire_put(outgoing + 8, 4, conversation->next_expected + (uint32_t)step_number(step));
    wire_put(outgoing + 14, 2, ~(uint32_t)step_number(step));
    struct input options = input_part(step, MIN(step->left, LONGEST_OPTIONS) / 4 * 4);
    size_t header_size = TCP_HEADER_SIZE + options.left;
    wire_put(outgoing + 12, 2, (uint32_t)header_size / 4 << 12 | flags);
    memcpy(outgoing + TCP_HEADER_SIZE, options.next, options.left);
    note_extent(conversation, (int32_t)(offset + size), flags & TH_FIN);
    if (distance == 0 && !(flags & TH_SYN)) {
        conversation->next_sent += (uint32_t)size + (flags & TH_FIN ? 1 : 0);
    }
    /* Before the stream's start, the offset is negative. */
    size_t place = (size_t)((int64_t)(int32_t)offset % PERIOD + PERIOD);
    send_outgoing(conversation, IPPROTO_TCP, header_size, stream_bytes(place, size));
}

void peer_send(struct input *step) {
    struct conversation *conversation = take_conversation(step);
    size_t size = (uint16_t)step_number(step) % LONGEST_PAYLOAD;
    if (!conversation) {
        return;
    }
    memset(outgoing, 0, TCP_HEADER_SIZE);
    wire_put(outgoing, 2, conversation->peer.port);
    wire_put(outgoing + 2, 2, conversation->stack.port);
    if (conversation->protocol == IPPROTO_TCP) {
        send_segment(conversation, size, step);
    } else {
        wire_put(outgoing + 4, 2, SHORT_HEADER_SIZE + (uint32_t)size);
        send_outgoing(conversation, IPPROTO_UDP, SHORT_HEADER_SIZE, stream_bytes(0, size));
    }
}

/* The step has the type, the code and the header's last word. The stack's last packet follows. */
void peer_send_icmp(struct input *step) {
    struct conversation *conversation = take_conversation(step);
    if (conversation) {
        outgoing[0] = (char)step_number(step);
        outgoing[1] = (char)step_number(step);
        wire_put(outgoing + 4, 4, (uint32_t)step_number(step));
        send_outgoing(conversation,
                      address_is_v4(&conversation->peer) ? IPPROTO_ICMP : IPPROTO_ICMPV6,
                      SHORT_HEADER_SIZE,
                      (struct span){conversation->last_packet, sizeof conversation->last_packet});
    }
}
