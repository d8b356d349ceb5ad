/* One DNS message on a TCP connection, where two bytes that give its size come first. */
#pragma once

#include "ipc/channel.h"
#include "ipc/dns.h"

enum {
    DNS_PREFIX_SIZE = 2
};

/* No prefix can ask for more room than there is. */
struct dns_frame {
    size_t done; /* how many bytes have been received or sent */
    uint8_t bytes[DNS_PREFIX_SIZE + DNS_LARGEST_MESSAGE];
};

static inline struct span dns_frame_message(struct dns_frame *frame) {
    size_t size = (size_t)frame->bytes[0] << 8 | frame->bytes[1];
    return (struct span){(char *)frame->bytes + DNS_PREFIX_SIZE, size};
}

/* Makes the frame ready to be sent. */
static inline void dns_frame_fill(struct dns_frame *frame, const uint8_t *message, size_t size) {
    frame->done = 0;
    frame->bytes[0] = (uint8_t)(size >> 8);
    frame->bytes[1] = (uint8_t)size;
    memcpy(frame->bytes + DNS_PREFIX_SIZE, message, dns_frame_message(frame).size);
}

static inline struct span dns_frame_unsent(struct dns_frame *frame) {
    size_t size = DNS_PREFIX_SIZE + dns_frame_message(frame).size;
    return (struct span){(char *)frame->bytes + frame->done, size - frame->done};
}

/* Where the next bytes that are received belong. It is empty once the message is whole. */
static inline struct span dns_frame_missing(struct dns_frame *frame) {
    if (frame->done < DNS_PREFIX_SIZE) {
        return (struct span){(char *)frame->bytes + frame->done, DNS_PREFIX_SIZE - frame->done};
    }
    return dns_frame_unsent(frame);
}
