/*
 * The cache of the host's names, which serves every mount as far as its `consistency` allows.
 *
 * On a strict mount it knows which names exist, their types and the targets of links, and is never
 * out of date: see native/fs/freshness.h. That costs one host call, and a ticket costs several, so
 * it is used only for paths that keep coming back. Attributes are not kept there, since inotify
 * does not tell of a write through a mapping or through another link.
 *
 * On a cached mount it knows attributes too. It hears of the host's changes at each exec and
 * otherwise within 50 ms. What has no ticket is forgotten at those same moments.
 */
#pragma once

#include "tree/host/names.h"
#include "tree/walk.h"

enum {
    CACHE_MISS = 1
};

enum cache_use {
    USE_LOOK,
    USE_OPEN, /* The open's own reply can tell of the last name. */
};

struct lookup {
    enum cache_use use;
    uint64_t path_hash;
    bool has_key;  /* of the last name */
    bool is_fresh; /* The facts are from a request that this lookup has made. */
    struct name_key key;
    struct name_facts facts;
    char target[LONGEST_CACHED_TARGET];
};

/* Gives 0 with the last name's facts, CACHE_MISS, an errno, or what following a link has given. */
long cache_find(struct walk *walk, enum cache_use use, struct lookup *lookup);

/* After a miss: takes the result of the request that the caller has made, with any status. */
void cache_learn(const struct walk *walk, struct lookup *lookup, long result,
                 const struct file_status *status);

/* After a miss of a call that needs no attributes, and that the cache could therefore answer. */
void cache_note_name_sufficed(const struct walk *walk, const struct lookup *lookup);

/* Whether the path has been asked for often of late. */
bool cache_is_hot(const struct lookup *lookup);

/* Whether the removal of the path should ask for tickets, which the second then takes. */
bool cache_expects_look(const struct walk *walk);
void cache_note_removal(const struct walk *walk, const struct tickets *tickets);

void cache_note_granted(struct lookup *lookup, int mode);

/* A program that starts after a change on the host is to see all of that change. */
void cache_before_exec(void);

static inline bool keeps_attributes(const struct tree_entry *mount) {
    return mount->consistency >= CONSISTENCY_CACHED;
}
