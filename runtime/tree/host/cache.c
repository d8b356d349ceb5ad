#include "tree/host/cache.h"

#include "ipc/cpu.h"
#include "process/prefetch.h"
#include "stubs.h"
#include "tree/host/messages.h"
#include "tree/host/unmounted.h"
#include "tree/host/watching.h"

#include <unistd.h>

enum {
    EPOCH_TICKS = 50 * 1000 * 1000, /* at most 50 ms on any processor of 1 GHz or more */

    /* A path's heat has a tag from its hash, and a count in the bits of this mask. */
    HEAT_COUNT_MASK = 15,
    HOT = 8,
    UNWATCHABLE = HEAT_COUNT_MASK,
    HEAT_OF_AN_OPEN = 1,
    HEAT_OF_AN_ANSWER = 4,
};

static struct name_cache *cache(void) {
    return &tables()->names;
}

/* ---- Which paths keep coming back. Races on this cost only time. ---- */

static uint64_t hash_path(const struct walk *walk) {
    uint64_t start = walk->start ? open_file_of(walk->start)->status.inode : 0;
    return hash_text(start * 31 + tree_index(walk->mount), walk->path, walk->length);
}

static uint64_t heat_hash(uint64_t path_hash, enum cache_use use) {
    return path_hash + use;
}

static uint16_t tag_of(uint64_t hash) {
    return (uint16_t)(hash >> 32) & ~HEAT_COUNT_MASK;
}

static unsigned heat_at(uint64_t hash) {
    uint16_t heat = cache()->heat[hash % HEAT_COUNT];
    return (heat & ~HEAT_COUNT_MASK) == tag_of(hash) ? heat & HEAT_COUNT_MASK : 0;
}

static void set_heat(uint64_t hash, unsigned count) {
    cache()->heat[hash % HEAT_COUNT] = (uint16_t)(tag_of(hash) | count);
}

static bool is_hot_at(uint64_t hash) {
    return heat_at(hash) >= HOT && heat_at(hash) != UNWATCHABLE;
}

bool cache_is_hot(const struct lookup *lookup) {
    return is_hot_at(heat_hash(lookup->path_hash, lookup->use));
}

static void add_heat(const struct lookup *lookup, unsigned added) {
    uint64_t hash = heat_hash(lookup->path_hash, lookup->use);
    if (heat_at(hash) < HOT) {
        set_heat(hash, heat_at(hash) + added);
    }
}

/* ---- What still holds ---- */

static void begin_epoch(void) {
    bool is_watching = watching_is_on(); /* A read comes first: its fault maps the nearby pages. */
    atomic_store(&cache()->epoch_began, cpu_ticks());
    if (is_watching) {
        bool has_queue = current_process()->record->event_queue != 0;
        if (!has_queue) {
            prefetch_ask_parent(PREFETCH_EVENT_QUEUE);
        }
        watching_catch_up(has_queue);
    }
    atomic_fetch_add(&cache()->epoch, 1);
}

void cache_before_exec(void) {
    begin_epoch();
}

static bool has_tickets(const struct name_facts *facts) {
    return facts->name_ticket.slot || facts->attributes_ticket.slot;
}

static bool tickets_hold(const struct name_facts *facts) {
    bool has_name = facts->name_ticket.slot != 0;
    return (!has_name ||
            (ticket_holds(facts->name_ticket) && ticket_holds(facts->directory_ticket))) &&
           (!facts->attributes_ticket.slot || ticket_holds(facts->attributes_ticket));
}

static bool still_holds(const struct tree_entry *mount, const struct name_facts *facts) {
    if (facts->revision != atomic_load(&shared->revision)) {
        return false;
    }
    if (has_tickets(facts)) {
        return watching_is_on() && tickets_hold(facts);
    }
    return mount->consistency == CONSISTENCY_FIXED ||
           (mount->consistency == CONSISTENCY_CACHED &&
            facts->epoch == atomic_load(&cache()->epoch));
}

static bool may_be_used(const struct walk *walk, const struct lookup *lookup) {
    if (walk->mount->consistency == CONSISTENCY_CACHED &&
        cpu_ticks() - atomic_load(&cache()->epoch_began) > EPOCH_TICKS) {
        begin_epoch();
    }
    if (walk->mount->consistency != CONSISTENCY_STRICT) {
        return keeps_attributes(walk->mount);
    }
    if (walk->length == walk->mount_length || !cache_is_hot(lookup)) {
        return false;
    }
    watching_note_repeat();
    if (!watching_is_on()) {
        return false;
    }
    watching_catch_up(true);
    return true;
}

/* ---- Learning ---- */

/* Before a request, so that whatever comes between outdates its answer. */
static void begin_facts(struct name_facts *facts) {
    *facts = (struct name_facts){.epoch = atomic_load(&cache()->epoch),
                                 .revision = atomic_load(&shared->revision)};
}

/* The path may have led fs to another directory than the one that the cache had. */
static void take_tickets(const struct walk *walk, struct lookup *lookup,
                         const struct tickets *tickets) {
    bool is_root = lookup->key.length == 0;
    bool is_in_root = same_file(lookup->key.directory, (struct file_identity){0});
    bool has_name =
        tickets->name.slot && (is_in_root || same_file(tickets->parent, lookup->key.directory));
    bool needs_attributes =
        keeps_attributes(walk->mount) && (is_root || S_ISDIR(lookup->facts.status.mode));
    if ((is_root || has_name) && (tickets->attributes.slot || !needs_attributes)) {
        lookup->facts.directory_ticket = tickets->directory;
        lookup->facts.name_ticket = tickets->name;
        lookup->facts.attributes_ticket = tickets->attributes;
    }
}

static bool may_keep(const struct walk *walk, const struct lookup *lookup) {
    return reply_detail() & FS_DETAIL_MAY_KEEP &&
           (keeps_attributes(walk->mount) || has_tickets(&lookup->facts));
}

/* Asks about the first `end` bytes of the path. Gives 0 also if nothing has that name. */
static long fetch(struct walk *walk, size_t end, bool wants_tickets, struct lookup *lookup) {
    const struct file_reply *reply = last_reply();
    struct name_facts *facts = &lookup->facts;
    begin_facts(facts);
    long result = fs_look(put_prefix(walk, end, 0), AT_SYMLINK_NOFOLLOW | FS_WANTS_TARGET |
                                                        (wants_tickets ? FS_WANTS_TICKETS : 0));
    if (result != 0 && result != -ENOENT) {
        return result == -FS_LINK ? follow_replied_link(walk, end) : result;
    }
    facts->status = result == 0 ? reply->status : (struct file_status){0};
    if (S_ISLNK(facts->status.mode)) {
        if (reply->target_length > sizeof lookup->target) {
            return CACHE_MISS;
        }
        facts->target_length = (uint16_t)reply->target_length;
        memcpy(lookup->target, reply->target, facts->target_length);
    }
    if (wants_tickets) {
        take_tickets(walk, lookup, &reply->tickets);
    }
    if (may_keep(walk, lookup)) {
        names_store(&lookup->key, facts, lookup->target);
    } else if (walk->mount->consistency == CONSISTENCY_STRICT) {
        set_heat(heat_hash(lookup->path_hash, lookup->use), UNWATCHABLE);
    }
    lookup->is_fresh = true;
    return may_keep(walk, lookup) || end == walk->length ? 0 : CACHE_MISS;
}

void cache_learn(const struct walk *walk, struct lookup *lookup, long result,
                 const struct file_status *status) {
    if (walk->mount->consistency == CONSISTENCY_NONE) {
        return;
    }
    if (result == 0 && lookup->use == USE_OPEN) {
        add_heat(lookup, HEAT_OF_AN_OPEN);
    } else if (result == -ENOENT || result == -FS_LINK) {
        add_heat(lookup, HEAT_OF_AN_ANSWER);
    }
    bool tells_all = result == -ENOENT || (result == 0 && !S_ISLNK(status->mode));
    if (lookup->has_key && tells_all && may_keep(walk, lookup)) {
        lookup->facts.status = result == 0 ? *status : (struct file_status){0};
        names_store(&lookup->key, &lookup->facts, NULL);
    }
}

void cache_note_name_sufficed(const struct walk *walk, const struct lookup *lookup) {
    if (walk->mount->consistency == CONSISTENCY_STRICT) {
        add_heat(lookup, HEAT_OF_AN_ANSWER);
    }
}

/* What one user was granted says nothing about another. */
void cache_note_granted(struct lookup *lookup, int mode) {
    if (!identities_vary(&shared->boot.identities)) {
        lookup->facts.granted |= (uint8_t)(mode & (R_OK | X_OK));
        names_store(&lookup->key, &lookup->facts, lookup->target);
    }
}

/* ---- Descending ---- */

static long step(struct walk *walk, size_t end, struct lookup *lookup) {
    lookup->is_fresh = false;
    bool is_repeat = names_find(&lookup->key, &lookup->facts, lookup->target);
    if (is_repeat && still_holds(walk->mount, &lookup->facts)) {
        return 0;
    }
    bool is_strict = walk->mount->consistency == CONSISTENCY_STRICT;
    if (is_repeat) {
        watching_note_repeat();
    }
    bool wants_tickets = (is_repeat || is_strict) && watching_is_on() &&
                         walk->mount->consistency != CONSISTENCY_FIXED;
    /* The reply to an open teaches the cache, unless it meets a link. That heats the path. */
    if (end == walk->length && lookup->use == USE_OPEN && !is_repeat && !is_strict &&
        !cache_is_hot(lookup)) {
        lookup->has_key = true;
        begin_facts(&lookup->facts);
        return CACHE_MISS;
    }
    return fetch(walk, end, wants_tickets, lookup);
}

/* Judges the name that ends at `end`. */
static long pass(struct walk *walk, size_t end, const struct lookup *lookup) {
    mode_t mode = lookup->facts.status.mode;
    bool is_last = end == walk->length;
    if (mode == 0) {
        return -ENOENT;
    }
    if (S_ISLNK(mode) && (!is_last || walk->follows)) {
        return walk_follow_link(walk, end, lookup->target, lookup->facts.target_length);
    }
    return S_ISDIR(mode) || (is_last && !walk->trailing_slash) ? 0 : -ENOTDIR;
}

static long descend(struct walk *walk, struct lookup *lookup) {
    struct name_key *key = &lookup->key;
    size_t end = walk->mount_length;
    *key = (struct name_key){.mount = tree_index(walk->mount), .name = ""};
    long result = 0;
    if (walk->start) {
        key->directory = file_identity_of(&open_file_of(walk->start)->status);
    } else if (end == walk->length || !walk->mount->is_directory) {
        result = step(walk, end, lookup);
        result = result ? result : pass(walk, end, lookup);
    }
    while (result == 0 && end < walk->length) {
        key->name = walk->path + end + 1;
        end = walk_name_end(walk, end);
        key->length = (size_t)(walk->path + end - key->name);
        result = step(walk, end, lookup);
        result = result ? result : pass(walk, end, lookup);
        if (result == 0 && end < walk->length) {
            key->directory = file_identity_of(&lookup->facts.status);
        }
    }
    return result;
}

long cache_find(struct walk *walk, enum cache_use use, struct lookup *lookup) {
    lookup->use = use;
    lookup->has_key = false;
    lookup->path_hash = walk->mount->consistency == CONSISTENCY_NONE ? 0 : hash_path(walk);
    if (is_at_start(walk) || is_in_scaffold(walk)) {
        return CACHE_MISS; /* An audit names the whole of a path that is not mounted. */
    }
    return may_be_used(walk, lookup) ? descend(walk, lookup) : CACHE_MISS;
}

/* ---- The sandbox's own removals, as of a journal or a lock file, which a look often follows ----
 */

bool cache_expects_look(const struct walk *walk) {
    return walk->mount->consistency == CONSISTENCY_STRICT && watching_is_on() &&
           is_hot_at(heat_hash(hash_path(walk), USE_LOOK));
}

void cache_note_removal(const struct walk *walk, const struct tickets *tickets) {
    size_t start = walk->length;
    while (walk->path[--start] != '/') {
    }
    bool is_in_root = !walk->start && start == walk->mount_length;
    struct name_key key = {.mount = tree_index(walk->mount),
                           .directory = is_in_root ? (struct file_identity){0} : tickets->parent,
                           .name = walk->path + start + 1,
                           .length = walk->length - start - 1};
    struct name_facts facts;
    begin_facts(&facts);
    facts.directory_ticket = tickets->directory;
    facts.name_ticket = tickets->name;
    if (has_tickets(&facts)) {
        names_store(&key, &facts, NULL);
    }
}
