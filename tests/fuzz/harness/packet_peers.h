/*
 * The stack's peers on packet_wire.h. They follow each conversation, so that a step can give its
 * sequence numbers as distances from the right ones. In both directions, each byte of a stream is
 * a function of its offset: a reader can therefore tell whether it has got the right one,
 * whatever was repeated, lost or out of order.
 */
#pragma once

#include "packet_wire.h"

enum {
    MAX_CONVERSATIONS = 16
};

struct conversation {
    uint8_t protocol;
    bool was_opened_by_stack; /* or, for UDP, the stack has sent something */
    struct address peer;
    struct address stack;
    uint32_t next_sent; /* This and the next are sequence numbers. */
    uint32_t next_expected;
    uint32_t stacks_first;
    int32_t furthest_sent; /* This and the next are offsets in the peer's stream. */
    int32_t earliest_end;
    char last_packet[64]; /* its start, for ICMP to quote */
};

extern struct conversation conversations[MAX_CONVERSATIONS];
extern size_t conversation_count;

/* The sequence number with which every peer starts. */
extern uint32_t peers_first_number;

/* Takes what the stack has sent. Returns whether there was anything. */
bool peers_listen(void);

/* Steps. All but the first start with a conversation, counted back from the newest. */
void peer_start(struct input *step);
void peer_send(struct input *step);
void peer_send_icmp(struct input *step);

/* For whoever uses the stack's streams. These two return bytes that last until the next call. */
struct span stream_bytes(size_t offset, size_t size);
struct span stream_room_for(size_t size);

/* Takes what a read has given: bytes, or with none the orderly end. */
void stream_check_read(size_t offset, struct span data);

/* Says that a stream towards the peers may end here. */
void stream_note_end(size_t offset);
