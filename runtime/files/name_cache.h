/*
 * Remembers lookups of absolute paths for the whole sandbox. fs says which may be kept: those that
 * touch only read-only mounts with `consistency: cached`. A live update outdates them all.
 */
#pragma once

#include "files/paths.h"

struct lookup {
    bool follows;
    uint32_t revision; /* of the policy, from before fs was asked */
    long result;
    uint32_t detail;
    struct file_status status; /* if the result is 0 */
};

/* Fills in the rest of a lookup whose `follows` is set. */
bool name_cache_find(const struct path *path, struct lookup *lookup);
void name_cache_add(const struct path *path, const struct lookup *lookup);
