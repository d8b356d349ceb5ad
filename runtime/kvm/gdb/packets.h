/* The text of GDB's packets: taking one apart, and putting one together. No call can overrun. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PACKET_SIZE = 0x4000
};

struct request {
    const char *next;
    const char *end;
};

/* Each of these moves on only if it finds what it wants. */
bool take_text(struct request *request, const char *text);
bool take_number(struct request *request, uint64_t *number);
bool take_byte(struct request *request, uint8_t *byte);

/* What does not fit is dropped. Callers bound what they add. */
struct reply {
    size_t size;
    char bytes[PACKET_SIZE];
};

void add_text(struct reply *reply, const char *text);
void add_number(struct reply *reply, uint64_t number);
void add_hex(struct reply *reply, const void *bytes, size_t size);
void add_binary(struct reply *reply, const void *bytes, size_t size);

char hex_digit(unsigned value);
