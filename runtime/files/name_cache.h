/*
 * Remembers lookups of absolute paths for the whole sandbox. fs says which may be kept: those that
 * touch only read-only mounts with `consistency: cached`. Entries are only ever added, so readers
 * take no lock, and the earliest ones, which every program needs, share a few pages.
 */
#pragma once

#include "files/paths.h"

struct lookup {
    bool follows;
    uint32_t revision; /* of the policy, when the lookup began */
    uint32_t hash;
};

/* NULL on a miss. Fills in the rest of a lookup whose `follows` is set. */
struct cached_name *name_cache_find(const struct path *path, struct lookup *lookup);
/* Takes fs's reply to the lookup. Returns the new entry, or NULL if it cannot be kept. */
struct cached_name *name_cache_add(const struct path *path, const struct lookup *lookup,
                                   uint32_t detail, const struct file_status *status_if_found);

static inline struct cached_name *name_at(uint32_t offset) {
    return offset ? (struct cached_name *)(tables()->name_arena + offset) : NULL;
}

static inline uint32_t offset_of_name(const struct cached_name *name) {
    return name ? (uint32_t)((const char *)name - tables()->name_arena) : 0;
}
