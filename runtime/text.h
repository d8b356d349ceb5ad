/* The little of a C library that the runtime needs. text.c also defines the standard functions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

uint64_t hash_text(uint64_t seed, const char *text, size_t length);

static inline bool text_equals(const char *first, const char *second) {
    size_t length = strlen(first);
    return length == strlen(second) && memcmp(first, second, length) == 0;
}

static inline bool text_starts_with(const char *text, const char *prefix) {
    return strlen(text) >= strlen(prefix) && memcmp(text, prefix, strlen(prefix)) == 0;
}

/* Builds a NUL-terminated string in a fixed buffer. What does not fit is dropped. */
struct text {
    char *bytes;
    size_t capacity;
    size_t length;
};

struct text text_in(char *bytes, size_t capacity);
void text_add(struct text *text, const char *part);
void text_add_bytes(struct text *text, const char *part, size_t length);
void text_add_number(struct text *text, uint64_t number, unsigned base);
