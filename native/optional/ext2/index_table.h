/*
 * The memory of a volume's directory indexes: a hash table of fixed capacity, from a directory and
 * a key to any number of values. directory_index.c gives them their meaning.
 *
 * The volumes' lock guards it. A record stays where it is until it is removed.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct index_record {
    uint32_t directory;
    uint32_t key;
    uint32_t value;
    uint32_t next; /* in its chain, or among the free ones */
};

struct index_table {
    struct index_record *records; /* record 0 ends a chain */
    uint32_t *chains;
    uint32_t capacity;
    uint32_t count;
    uint32_t extent;      /* records from here on are unused */
    uint32_t chain_count; /* grows with the extent, so that a small table touches few pages */
    uint32_t first_free;
    bool has_overflowed; /* A record has been lost, so a miss proves nothing. */
};

/* For set-up. */
void index_table_create(struct index_table *table, uint64_t capacity);

void index_table_clear(struct index_table *table);
void index_table_add(struct index_table *table, uint32_t directory, uint32_t key, uint32_t value);

/* The first record with that key, and the one after a given one. NULL if there is none. */
struct index_record *index_table_find(const struct index_table *table, uint32_t directory,
                                      uint32_t key);
struct index_record *index_table_next(const struct index_table *table,
                                      const struct index_record *record);

/* The record may be NULL. */
void index_table_remove(struct index_table *table, struct index_record *record);
