#include "files/name_cache.h"

#include "text.h"

static struct cached_name *entry_for(const struct path *path, bool follows) {
    if (path->base || path->length >= CACHED_PATH_SIZE) {
        return NULL;
    }
    uint32_t hash = 2166136261U ^ follows; /* FNV-1a */
    for (size_t i = 0; i < path->length; i++) {
        hash = (hash ^ (uint8_t)path->text[i]) * 16777619U;
    }
    return &tables()->names[(hash ^ hash >> 16) % NAME_CACHE_SIZE];
}

bool name_cache_find(const struct path *path, struct lookup *lookup) {
    struct cached_name *entry = entry_for(path, lookup->follows);
    lookup->revision = atomic_load(&shared->revision);
    uint32_t version = entry ? atomic_load(&entry->version) : 1;
    if (version % 2 || entry->revision != lookup->revision || entry->follows != lookup->follows ||
        memcmp(entry->path, path->text, path->length + 1) != 0) {
        return false;
    }
    lookup->result = entry->result;
    lookup->detail = entry->detail;
    lookup->status = entry->status;
    atomic_thread_fence(
        memory_order_acquire); /* The copy counts only if the version still holds. */
    return atomic_load(&entry->version) == version;
}

/* A writer that is killed leaves its entry odd, and so unused, for good. */
void name_cache_add(const struct path *path, const struct lookup *lookup) {
    bool lasts =
        lookup->detail & FS_DETAIL_CACHEABLE && (lookup->result == 0 || lookup->result == -ENOENT);
    struct cached_name *entry = lasts ? entry_for(path, lookup->follows) : NULL;
    uint32_t version = entry ? atomic_load(&entry->version) : 1;
    if (version % 2 || !atomic_compare_exchange_strong(&entry->version, &version, version + 1)) {
        return;
    }
    entry->result = (int32_t)lookup->result;
    entry->detail = (uint8_t)lookup->detail;
    entry->status = lookup->status;
    entry->follows = lookup->follows;
    entry->revision = lookup->revision;
    memcpy(entry->path, path->text, path->length + 1);
    atomic_store(&entry->version, version + 2);
}
