/*
 * The table behind the cache of the host's names: what is known of each name in each directory, for
 * the whole sandbox. Readers take no lock. When the table is full it is emptied, which bounds it.
 */
#pragma once

#include "tables.h"

enum {
    LONGEST_CACHED_TARGET = 256
};

struct name_key {
    uint32_t mount;
    struct file_identity directory; /* all 0 for the mount's root */
    const char *name;               /* empty for that root itself */
    size_t length;
};

struct name_facts {
    struct ticket directory_ticket;
    struct ticket name_ticket;
    struct ticket attributes_ticket;
    uint32_t epoch;    /* when they were learnt: see cache.c */
    uint32_t revision; /* of the policy */
    uint16_t target_length;
    uint8_t granted;           /* R_OK and X_OK, once fs has allowed them */
    struct file_status status; /* with a mode of 0 if nothing has the name */
};

/* `target` gets a link's. */
bool names_find(const struct name_key *key, struct name_facts *facts,
                char target[LONGEST_CACHED_TARGET]);
void names_store(const struct name_key *key, const struct name_facts *facts, const char *target);
