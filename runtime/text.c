#include "text.h"

/* The parameter names are the C library's own, which no program may use. */
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    void *start = to;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return start;
}

void *memset(void *to, int byte, size_t size) {
    void *start = to;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
    return start;
}

int memcmp(const void *first, const void *second, size_t size) {
    const unsigned char *left = first;
    const unsigned char *right = second;
    size_t i = 0;
    for (uint64_t words[2]; i + sizeof *words <= size; i += sizeof *words) {
        __builtin_memcpy(&words[0], left + i, sizeof *words);
        __builtin_memcpy(&words[1], right + i, sizeof *words);
        if (words[0] != words[1]) {
            break;
        }
    }
    for (; i < size; i++) {
        if (left[i] != right[i]) {
            return left[i] - right[i];
        }
    }
    return 0;
}

size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length]) {
        length++;
    }
    return length;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

static uint64_t mix(uint64_t hash, uint64_t word) {
    unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_text(uint64_t seed, const char *text, size_t length) {
    uint64_t hash = mix(seed, length);
    uint64_t word = 0;
    for (; length >= sizeof word; text += sizeof word, length -= sizeof word) {
        __builtin_memcpy(&word, text, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; length > 0; length--) {
        word = word << 8 | (uint8_t)text[length - 1];
    }
    return mix(hash, word);
}

struct text text_in(char *bytes, size_t capacity) {
    bytes[0] = '\0';
    return (struct text){.bytes = bytes, .capacity = capacity};
}

void text_add_bytes(struct text *text, const char *part, size_t length) {
    size_t room = text->capacity - 1 - text->length;
    length = length < room ? length : room;
    memcpy(text->bytes + text->length, part, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_add(struct text *text, const char *part) {
    text_add_bytes(text, part, strlen(part));
}

void text_add_number(struct text *text, uint64_t number, unsigned base) {
    char digits[64];
    size_t start = sizeof digits;
    do {
        digits[--start] = "0123456789abcdef"[number % base];
        number /= base;
    } while (number);
    text_add_bytes(text, digits + start, sizeof digits - start);
}
