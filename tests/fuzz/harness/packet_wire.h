/*
 * The far end of the stack's link: it writes and reads IP packets, as frames of a tap or on the
 * stream between net and the NAT service. On a tap it answers for every neighbour.
 */
#pragma once

#include "steps.h"

#include "ipc/channel.h"

struct wire_packet {
    uint8_t protocol;
    struct address source; /* The ports are filled in only in one that has been read. */
    struct address destination;
    struct span transport; /* from its header on */
    struct span whole;     /* only in one that has been read */
};

/* Returns the stack's end. */
int wire_open(bool as_tap);
void wire_close(void);

/* It adds the IP header and the checksums. The source decides the family. */
void wire_send(const struct wire_packet *packet);

/* Passes on what the stack has sent, except for fragments. Returns whether there was anything. */
bool wire_receive(void (*take)(const struct wire_packet *packet));

/* Steps that change the next packet, before its checksums are made, or cut it in two. */
void wire_damage_next(struct input *step);
void wire_fragment_next(struct input *step);

/* A step whose bytes go on the link as they are, and one that switches the neighbours off or on. */
void wire_send_raw(struct input *step);
void wire_mute_neighbours(struct input *step);

/* Whether the stack may have been sent something that the sender of a packet did not mean. */
bool wire_has_lied(void);

/* Big-endian numbers of up to four bytes. */
uint32_t wire_get(const char *bytes, size_t size);
void wire_put(char *bytes, size_t size, uint32_t number);
