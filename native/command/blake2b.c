/* Words are copied as they lie in memory, because x86-64 is little-endian like the format. */
#include "command/blake2b.h"

#include <stdbool.h>
#include <string.h>

enum {
    BLOCK_SIZE = 128,
    ROUNDS = 12,
    PERSONALISATION_SIZE = 16,
    SEQUENTIAL_MODE = 0x01010000, /* a fanout and a depth of 1 */
};

static const uint64_t initial[8] = {
    0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b, 0xa54ff53a5f1d36f1,
    0x510e527fade682d1, 0x9b05688c2b3e6c1f, 0x1f83d9abfb41bd6b, 0x5be0cd19137e2179,
};

/* The order in which each round takes the block's words. */
static const uint8_t schedule[10][16] = {
    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15},
    {14, 10, 4, 8, 9, 15, 13, 6, 1, 12, 0, 2, 11, 7, 5, 3},
    {11, 8, 12, 0, 5, 2, 15, 13, 10, 14, 3, 6, 7, 1, 9, 4},
    {7, 9, 3, 1, 13, 12, 11, 14, 2, 6, 5, 10, 4, 0, 15, 8},
    {9, 0, 5, 7, 2, 4, 10, 15, 14, 1, 11, 12, 6, 8, 3, 13},
    {2, 12, 6, 10, 0, 11, 8, 3, 4, 13, 7, 5, 15, 14, 1, 9},
    {12, 5, 1, 15, 14, 13, 4, 10, 0, 7, 6, 3, 9, 2, 8, 11},
    {13, 11, 7, 14, 12, 1, 3, 9, 5, 0, 15, 4, 8, 6, 2, 10},
    {6, 15, 14, 9, 11, 3, 0, 8, 12, 2, 13, 7, 1, 4, 10, 5},
    {10, 2, 8, 4, 7, 6, 1, 5, 15, 11, 9, 14, 3, 12, 13, 0},
};

static uint64_t rotate_right(uint64_t word, int bits) {
    return word >> bits | word << (64 - bits);
}

static inline void mix(uint64_t work[16], int a, int b, int c, int d, uint64_t x, uint64_t y) {
    work[a] += work[b] + x;
    work[d] = rotate_right(work[d] ^ work[a], 32);
    work[c] += work[d];
    work[b] = rotate_right(work[b] ^ work[c], 24);
    work[a] += work[b] + y;
    work[d] = rotate_right(work[d] ^ work[a], 16);
    work[c] += work[d];
    work[b] = rotate_right(work[b] ^ work[c], 63);
}

/* A short block is padded with zeros. `total` counts all bytes so far, this block's too. */
static void compress(uint64_t state[8], const void *block, size_t size, uint64_t total,
                     bool is_last) {
    uint64_t words[16] = {0};
    memcpy(words, block, size);
    uint64_t work[16];
    memcpy(work, state, sizeof initial);
    memcpy(work + 8, initial, sizeof initial);
    work[12] ^= total;
    work[14] ^= is_last ? UINT64_MAX : 0;
    for (int round = 0; round < ROUNDS; round++) {
        const uint8_t *order = schedule[round % 10];
        mix(work, 0, 4, 8, 12, words[order[0]], words[order[1]]);
        mix(work, 1, 5, 9, 13, words[order[2]], words[order[3]]);
        mix(work, 2, 6, 10, 14, words[order[4]], words[order[5]]);
        mix(work, 3, 7, 11, 15, words[order[6]], words[order[7]]);
        mix(work, 0, 5, 10, 15, words[order[8]], words[order[9]]);
        mix(work, 1, 6, 11, 12, words[order[10]], words[order[11]]);
        mix(work, 2, 7, 8, 13, words[order[12]], words[order[13]]);
        mix(work, 3, 4, 9, 14, words[order[14]], words[order[15]]);
    }
    for (int i = 0; i < 8; i++) {
        state[i] ^= work[i] ^ work[i + 8];
    }
}

struct blake2b_digest blake2b(const struct blake2b_key *key, const char *personalisation,
                              const void *data, size_t size) {
    uint64_t state[8] = {SEQUENTIAL_MODE | BLAKE2B_KEY_SIZE << 8 | BLAKE2B_DIGEST_SIZE};
    memcpy(state + 6, personalisation, strnlen(personalisation, PERSONALISATION_SIZE));
    for (int i = 0; i < 8; i++) {
        state[i] ^= initial[i];
    }
    compress(state, key->bytes, sizeof key->bytes, BLOCK_SIZE, size == 0);
    for (size_t done = 0; done < size; done += BLOCK_SIZE) {
        size_t taken = size - done < BLOCK_SIZE ? size - done : BLOCK_SIZE;
        compress(state, (const char *)data + done, taken, BLOCK_SIZE + done + taken,
                 done + taken == size);
    }
    struct blake2b_digest digest;
    memcpy(digest.bytes, state, sizeof digest.bytes);
    return digest;
}
