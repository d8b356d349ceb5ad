#include "kvm/gdb/packets.h"

enum {
    ESCAPE = '}',
    ESCAPE_FLIP = 0x20,
};

bool take_text(struct request *request, const char *text) {
    const char *next = request->next;
    for (; *text; text++, next++) {
        if (next == request->end || *next != *text) {
            return false;
        }
    }
    request->next = next;
    return true;
}

static int digit_at(const struct request *request, ptrdiff_t offset) {
    char digit = request->end - request->next > offset ? request->next[offset] : '\0';
    if (digit >= '0' && digit <= '9') {
        return digit - '0';
    }
    if (digit >= 'A' && digit <= 'F') {
        return digit - 'A' + 10;
    }
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

bool take_number(struct request *request, uint64_t *number) {
    const char *start = request->next;
    for (*number = 0; digit_at(request, 0) >= 0; request->next++) {
        *number = *number << 4 | (uint64_t)digit_at(request, 0);
    }
    return request->next > start;
}

bool take_byte(struct request *request, uint8_t *byte) {
    int high = digit_at(request, 0);
    int low = digit_at(request, 1);
    if (high < 0 || low < 0) {
        return false;
    }
    *byte = (uint8_t)(high << 4 | low);
    request->next += 2;
    return true;
}

static void add_character(struct reply *reply, char character) {
    if (reply->size < sizeof reply->bytes) {
        reply->bytes[reply->size++] = character;
    }
}

char hex_digit(unsigned value) {
    return "0123456789abcdef"[value % 16];
}

void add_text(struct reply *reply, const char *text) {
    while (*text) {
        add_character(reply, *text++);
    }
}

void add_number(struct reply *reply, uint64_t number) {
    for (int shift = 60; shift >= 0; shift -= 4) {
        if (number >> shift || shift == 0) {
            add_character(reply, hex_digit((unsigned)(number >> shift)));
        }
    }
}

void add_hex(struct reply *reply, const void *bytes, size_t size) {
    for (const uint8_t *byte = bytes; size > 0; byte++, size--) {
        add_character(reply, hex_digit(*byte >> 4));
        add_character(reply, hex_digit(*byte));
    }
}

void add_binary(struct reply *reply, const void *bytes, size_t size) {
    for (const char *byte = bytes; size > 0; byte++, size--) {
        bool is_special = *byte == '#' || *byte == '$' || *byte == '*' || *byte == ESCAPE;
        if (is_special) {
            add_character(reply, ESCAPE);
        }
        add_character(reply, (char)(is_special ? *byte ^ ESCAPE_FLIP : *byte));
    }
}
