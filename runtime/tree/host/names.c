#include "tree/host/names.h"

#include "host.h"
#include "text.h"

enum {
    /* The earliest entries, which every program needs, have chains that share a few pages. */
    EARLY_SIZE = 256 * 1024,
    LONGEST_CHAIN = 64, /* A reader may be in one as the table is emptied and filled again. */
    FIRST_OFFSET = 8,
};

struct stored_name {
    _Atomic uint32_t next;     /* where in the arena, or 0 */
    _Atomic uint32_t sequence; /* odd while the facts are being replaced */
    uint32_t hash;
    uint16_t mount;
    uint8_t length;
    uint16_t target_room;
    struct file_identity directory;
    struct name_facts facts;
    char text[]; /* the name, and then the target */
};

static const size_t largest_size =
    sizeof(struct stored_name) + NAME_MAX + LONGEST_CACHED_TARGET + 8;

static struct name_cache *cache(void) {
    return &tables()->names;
}

static struct stored_name *stored_at(uint32_t offset) {
    return offset && offset <= NAME_ARENA_SIZE - largest_size
               ? (struct stored_name *)(cache()->arena + offset)
               : NULL;
}

static uint32_t hash_of(const struct name_key *key) {
    return (uint32_t)hash_text(key->directory.inode * 31 + key->mount, key->name, key->length);
}

static struct stored_name *search(const _Atomic uint32_t *chain, const struct name_key *key,
                                  uint32_t hash) {
    struct stored_name *stored = stored_at(atomic_load(chain));
    for (int i = 0; stored && i < LONGEST_CHAIN; i++, stored = stored_at(stored->next)) {
        if (stored->hash == hash && stored->mount == key->mount && stored->length == key->length &&
            same_file(stored->directory, key->directory) &&
            memcmp(stored->text, key->name, key->length) == 0) {
            return stored;
        }
    }
    return NULL;
}

/* Only the newest entry for a name has its hash. */
static struct stored_name *find(const struct name_key *key, uint32_t hash) {
    struct stored_name *early = search(&cache()->early_chains[hash % EARLY_CHAIN_COUNT], key, hash);
    if (early || atomic_load(&cache()->used) < EARLY_SIZE) {
        return early;
    }
    return search(&cache()->chains[hash % NAME_CHAIN_COUNT], key, hash);
}

bool names_find(const struct name_key *key, struct name_facts *facts,
                char target[LONGEST_CACHED_TARGET]) {
    uint32_t clearings = atomic_load(&cache()->clearings);
    const struct stored_name *stored = clearings % 2 ? NULL : find(key, hash_of(key));
    if (!stored) {
        return false;
    }
    uint32_t sequence = atomic_load(&stored->sequence);
    *facts = stored->facts;
    if (facts->target_length) {
        memcpy(target, stored->text + key->length,
               smaller(facts->target_length, LONGEST_CACHED_TARGET));
    }
    atomic_thread_fence(memory_order_acquire); /* The copies come before the second looks. */
    return sequence % 2 == 0 && atomic_load(&stored->sequence) == sequence &&
           atomic_load(&cache()->clearings) == clearings;
}

static void clear(void) {
    atomic_fetch_or(&cache()->clearings, 1);
    memset(cache()->early_chains, 0, sizeof cache()->early_chains);
    if (cache()->used >= EARLY_SIZE) {
        memset(cache()->chains, 0, sizeof cache()->chains);
    }
    cache()->used = 0;
    atomic_fetch_add(&cache()->clearings, 1);
}

static void fill(struct stored_name *stored, const struct name_facts *facts, const char *target) {
    atomic_fetch_add(&stored->sequence, 1);
    stored->facts = *facts;
    if (facts->target_length) {
        memcpy(stored->text + stored->length, target, facts->target_length);
    }
    atomic_fetch_add(&stored->sequence, 1);
}

static void add(const struct name_key *key, uint32_t hash, const struct name_facts *facts,
                const char *target) {
    if (!stored_at(FIRST_OFFSET + cache()->used)) {
        clear();
    }
    _Atomic uint32_t *chain = cache()->used < EARLY_SIZE
                                  ? &cache()->early_chains[hash % EARLY_CHAIN_COUNT]
                                  : &cache()->chains[hash % NAME_CHAIN_COUNT];
    uint32_t offset = FIRST_OFFSET + cache()->used;
    struct stored_name *stored = (struct stored_name *)(cache()->arena + offset);
    cache()->used += (uint32_t)(sizeof *stored + key->length + facts->target_length + 7) & ~7U;
    *stored = (struct stored_name){.next = atomic_load(chain),
                                   .hash = hash,
                                   .mount = (uint16_t)key->mount,
                                   .length = (uint8_t)key->length,
                                   .target_room = facts->target_length,
                                   .directory = key->directory};
    memcpy(stored->text, key->name, key->length);
    fill(stored, facts, target);
    atomic_store(chain, offset);
}

void names_store(const struct name_key *key, const struct name_facts *facts, const char *target) {
    if (lock_acquire(&cache()->lock)) {
        clear();
    }
    uint32_t hash = hash_of(key);
    struct stored_name *stored = find(key, hash);
    if (stored && stored->target_room >= facts->target_length) {
        fill(stored, facts, target);
    } else {
        if (stored) {
            stored->hash = ~hash;
        }
        add(key, hash, facts, target);
    }
    lock_release(&cache()->lock);
}
