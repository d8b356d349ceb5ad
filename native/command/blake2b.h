/* BLAKE2b in its keyed mode, as RFC 7693 defines it. The C library has no cryptographic hash. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    BLAKE2B_KEY_SIZE = 32,
    BLAKE2B_DIGEST_SIZE = 32,
};

struct blake2b_key {
    uint8_t bytes[BLAKE2B_KEY_SIZE];
};

struct blake2b_digest {
    uint8_t bytes[BLAKE2B_DIGEST_SIZE];
};

/* Only the first 16 bytes of `personalisation` count. */
struct blake2b_digest blake2b(const struct blake2b_key *key, const char *personalisation,
                              const void *data, size_t size);
