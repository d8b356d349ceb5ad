/* What the sandbox's processes share about the files that fs serves. */
#pragma once

#include "lock.h"

enum {
    MAX_KEPT_FILES = 256,
    HEAT_COUNT = 8192,
    EARLY_CHAIN_COUNT = 2048,
    NAME_CHAIN_COUNT = 128 * 1024,
    NAME_ARENA_SIZE = 32 * 1024 * 1024,
};

/* See kept.h. */
struct kept_file {
    uint64_t key;
    uint32_t revision;
    uint16_t holder; /* a pinned description, or 0 */
    uint16_t generation;
    bool may_run;
    bool was_used;
};

enum watching {
    WATCHING_NOT_YET,
    WATCHING_ON,
    WATCHING_REFUSED,
};

/* See cache.h, and for its table names.h. */
struct name_cache {
    _Alignas(4096) _Atomic uint32_t watching;
    _Atomic uint32_t repeats;
    _Atomic uint32_t epoch;
    _Atomic uint64_t epoch_began; /* in the CPU's ticks */
    struct lock lock;
    _Atomic uint32_t clearings; /* odd while the table is being emptied */
    _Atomic uint32_t used;
    _Atomic uint32_t early_chains[EARLY_CHAIN_COUNT];
    uint16_t heat[HEAT_COUNT];
    _Alignas(8) char arena[NAME_ARENA_SIZE];
    _Atomic uint32_t chains[NAME_CHAIN_COUNT];
};
