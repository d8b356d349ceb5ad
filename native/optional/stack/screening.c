/*
 * What may reach lwIP from a tap. lwIP takes more on trust than an open network deserves: routes
 * from any neighbour, a path of any width, and numbers that fail its own assertions. So it gets
 * only the kinds of packet that the service needs.
 */
#include "optional/stack/stack.h"

#include <lwip/ip.h>
#include <lwip/priv/tcp_priv.h>
#include <lwip/prot/icmp6.h>

enum {
    FRAGMENT_UNIT = 8,
    NEAR = 1 << 24, /* far more than any window and segment together */
};

/* The guest trusts its loopback, so nobody outside may claim to be on it. */
static bool is_impossible(const struct address *source) {
    return address_is_loopback(source) || address_same_host(source, address_of_host());
}

static bool is_transport(uint8_t protocol) {
    return protocol == IP_PROTO_TCP || protocol == IP_PROTO_UDP;
}

static bool is_sound_fragment(size_t offset, size_t size, bool is_last) {
    return size > 0 && (is_last || size % FRAGMENT_UNIT == 0) &&
           offset + size <= UINT16_MAX - IP6_HLEN;
}

static bool admits_v4(struct span bytes) {
    const struct ip_hdr *header = (const struct ip_hdr *)bytes.bytes;
    if (bytes.size < IP_HLEN || lwip_ntohs(IPH_LEN(header)) < IPH_HL_BYTES(header)) {
        return false;
    }
    bool is_last = !(lwip_ntohs(IPH_OFFSET(header)) & IP_MF);
    return (is_transport(IPH_PROTO(header)) || IPH_PROTO(header) == IP_PROTO_ICMP) &&
           is_sound_fragment(IPH_OFFSET_BYTES(header),
                             lwip_ntohs(IPH_LEN(header)) - IPH_HL_BYTES(header), is_last);
}

static bool admits_icmp_v6(const struct icmp6_hdr *header) {
    switch (header->type) {
    case ICMP6_TYPE_DUR:
    case ICMP6_TYPE_EREQ:
    case ICMP6_TYPE_NS:
    case ICMP6_TYPE_NA:
        return true;
    case ICMP6_TYPE_PTB:
        return lwip_ntohl(header->data) >= IP6_MIN_MTU_LENGTH;
    default:
        return false;
    }
}

/* In fragments, ICMP and further headers would get past this. */
static bool admits_fragment_v6(const struct ip6_frag_hdr *header, size_t size) {
    uint16_t fragment = lwip_ntohs(header->_fragment_offset);
    return is_transport(header->_nexth) &&
           is_sound_fragment(fragment & IP6_FRAG_OFFSET_MASK, size - IP6_FRAG_HLEN,
                             !(fragment & IP6_FRAG_MORE_FLAG));
}

static bool admits_v6(const struct ip_packet *packet) {
    if (!packet->transport.bytes) {
        return false;
    }
    size_t size = IP6H_PLEN((const struct ip6_hdr *)packet->whole.bytes);
    if (packet->protocol == IP6_NEXTH_FRAGMENT) {
        return size >= IP6_FRAG_HLEN &&
               admits_fragment_v6((const struct ip6_frag_hdr *)packet->transport.bytes, size);
    }
    return packet->protocol == IP6_NEXTH_ICMP6
               ? admits_icmp_v6((const struct icmp6_hdr *)packet->transport.bytes)
               : is_transport(packet->protocol);
}

bool screening_admits(const struct ip_packet *packet) {
    int version = IP_HDR_GET_VERSION(packet->whole.bytes);
    return !is_impossible(&packet->source) &&
           (version == 4 ? admits_v4(packet->whole) : version == 6 && admits_v6(packet));
}

/* lwIP finds a number that is half the circle away to be both before and after the expected one. */
static bool is_opposite(uint32_t number, uint32_t expected) {
    return number - expected - (1U << 31) + NEAR < 2U * NEAR;
}

/* lwIP reads an option's length even if its kind is the last byte, so such a list ends before. */
static void end_before_cut_option(uint8_t *options, size_t size) {
    size_t next = 0;
    while (next + 1 < size && options[next] != LWIP_TCP_OPT_EOL) {
        next += options[next] == LWIP_TCP_OPT_NOP ? 1 : LWIP_MAX(options[next + 1], 2);
    }
    if (next + 1 == size) {
        options[next] = LWIP_TCP_OPT_EOL;
    }
}

/*
 * lwIP queues an early segment without cutting it to the window, and moves a queued FIN behind any
 * data that covers it. Either could take the stream past the window's end. No sound peer does so.
 */
static bool overruns(const struct tcp_pcb *pcb, const struct tcp_hdr *header, size_t data_size) {
    uint32_t data_end = header->seqno + (uint32_t)data_size;
    uint32_t end = data_end + (TCPH_FLAGS(header) & TCP_FIN ? 1 : 0);
    uint32_t window_end = pcb->rcv_nxt + pcb->rcv_wnd;
    bool is_queued =
        TCP_SEQ_GT(header->seqno, pcb->rcv_nxt) && TCP_SEQ_LT(header->seqno, window_end);
    if (is_queued && TCP_SEQ_GT(end, window_end)) {
        return true;
    }
    for (const struct tcp_seg *queued = pcb->ooseq; queued && data_size > 0;
         queued = queued->next) {
        if (TCPH_FLAGS(queued->tcphdr) & TCP_FIN) {
            return TCP_SEQ_GT(data_end, queued->tcphdr->seqno + queued->len);
        }
    }
    return false;
}

bool screening_admits_segment(const struct tcp_pcb *pcb, const struct tcp_hdr *header,
                              uint8_t *options, size_t options_size, size_t data_size) {
    bool is_handshake = pcb->state < SYN_RCVD || TCPH_FLAGS(header) & TCP_SYN;
    if (is_handshake && options_size > 0) {
        end_before_cut_option(options, options_size);
    } else if (options) {
        *options = LWIP_TCP_OPT_EOL; /* It needs none after the handshake, yet would obey them. */
    }
    if (is_handshake) {
        /* lwIP would let a client's SYN with an ACK end the handshake, and lose its first byte. */
        return pcb->state != SYN_RCVD || !(TCPH_FLAGS(header) & TCP_ACK);
    }
    return !is_opposite(header->seqno, pcb->rcv_nxt) && !overruns(pcb, header, data_size) &&
           !(TCPH_FLAGS(header) & TCP_ACK && is_opposite(header->ackno, pcb->lastack));
}
