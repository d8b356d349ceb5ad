/* FNV-1a, for tables and filters. It is no defence against a guest that wants a collision. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HASH_START 0xcbf29ce484222325

/* Goes on from `hash`, which is HASH_START or the hash of what comes before. */
static inline uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        hash = (hash ^ (uint8_t)bytes[i]) * 0x100000001b3;
    }
    return hash;
}
