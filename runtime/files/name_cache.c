#include "files/name_cache.h"

#include "text.h"

enum {
    LONGEST_CACHED_PATH = 1024
};

static bool can_be_cached(const struct path *path) {
    return !path->base && !path->restrictions && path->length <= LONGEST_CACHED_PATH;
}

/* A word at a time. The text's buffer is longer than any path that gets here. */
static uint32_t hash_of(const struct path *path, bool follows) {
    uint64_t hash = follows;
    for (size_t at = 0; at < path->length; at += sizeof hash) {
        uint64_t word;
        __builtin_memcpy(&word, path->text + at, sizeof word);
        word <<= path->length - at < sizeof word ? 64 - 8 * (path->length - at) : 0;
        hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return (uint32_t)hash;
}

struct cached_name *name_cache_find(const struct path *path, struct lookup *lookup) {
    if (!can_be_cached(path)) {
        return NULL;
    }
    lookup->revision = atomic_load(&shared->revision);
    lookup->hash = hash_of(path, lookup->follows);
    struct cached_name *entry =
        name_at(atomic_load(&tables()->name_chains[lookup->hash % NAME_CHAIN_COUNT]));
    while (entry && (entry->hash != lookup->hash || entry->length != path->length ||
                     entry->follows != lookup->follows || entry->revision != lookup->revision ||
                     memcmp(entry->path, path->text, path->length) != 0)) {
        entry = name_at(entry->next);
    }
    return entry;
}

/* A full arena takes no more. Offset 0 stands for no entry. */
static struct cached_name *allocate(size_t path_length) {
    uint32_t size = (uint32_t)(sizeof(struct cached_name) + path_length + 7) & ~7U;
    if (atomic_load(&tables()->name_arena_used) >= NAME_ARENA_SIZE) {
        return NULL;
    }
    uint32_t offset = atomic_fetch_add(&tables()->name_arena_used, size) + 8;
    return offset + size <= NAME_ARENA_SIZE ? name_at(offset) : NULL;
}

struct cached_name *name_cache_add(const struct path *path, const struct lookup *lookup,
                                   uint32_t detail, const struct file_status *status_if_found) {
    struct cached_name *entry =
        detail & FS_DETAIL_CACHEABLE && can_be_cached(path) ? allocate(path->length) : NULL;
    if (!entry) {
        return NULL;
    }
    entry->hash = lookup->hash;
    entry->revision = lookup->revision;
    entry->length = (uint16_t)path->length;
    entry->follows = lookup->follows;
    entry->exists = status_if_found != NULL;
    entry->detail = (uint8_t)detail;
    if (status_if_found) {
        entry->status = *status_if_found;
    }
    memcpy(entry->path, path->text, path->length);

    _Atomic uint32_t *chain = &tables()->name_chains[lookup->hash % NAME_CHAIN_COUNT];
    entry->next = atomic_load(chain);
    while (!atomic_compare_exchange_strong(chain, &entry->next, offset_of_name(entry))) {
    }
    return entry;
}
