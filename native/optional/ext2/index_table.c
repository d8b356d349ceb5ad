#include "optional/ext2/index_table.h"

#include "optional/ext2/cache.h"

#include <string.h>

enum {
    FEWEST_CHAINS = 1024,
    MOST_RECORDS = 1 << 30,
};

void index_table_create(struct index_table *table, uint64_t capacity) {
    capacity = capacity < FEWEST_CHAINS ? FEWEST_CHAINS : capacity;
    capacity = capacity > MOST_RECORDS ? MOST_RECORDS : capacity;
    *table = (struct index_table){
        .records = cache_reserve(capacity * sizeof(struct index_record)),
        .chains = cache_reserve(capacity * sizeof(uint32_t)),
        .capacity = (uint32_t)capacity,
    };
    index_table_clear(table);
}

static uint32_t *chain_of(const struct index_table *table, uint32_t directory, uint32_t key) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t hash = (((uint64_t)directory << 32 | key) * golden_ratio) >> 32;
    return &table->chains[hash % table->chain_count];
}

static void link_record(struct index_table *table, uint32_t number) {
    struct index_record *record = &table->records[number];
    uint32_t *chain = chain_of(table, record->directory, record->key);
    record->next = *chain;
    *chain = number;
}

/* No record below the extent may be free. */
static void rebuild_chains(struct index_table *table, uint32_t chain_count) {
    table->chain_count = chain_count < table->capacity ? chain_count : table->capacity;
    memset(table->chains, 0, table->chain_count * sizeof *table->chains);
    for (uint32_t number = 1; number < table->extent; number++) {
        link_record(table, number);
    }
}

void index_table_clear(struct index_table *table) {
    table->count = 0;
    table->extent = 1;
    table->first_free = 0;
    table->has_overflowed = false;
    rebuild_chains(table, FEWEST_CHAINS);
}

/* Returns 0 if the table is full. */
static uint32_t take_record(struct index_table *table) {
    uint32_t number = table->first_free;
    if (number) {
        table->first_free = table->records[number].next;
        return number;
    }
    if (table->extent == table->capacity) {
        return 0;
    }
    if (table->extent == table->chain_count) {
        rebuild_chains(table, 2 * table->chain_count);
    }
    return table->extent++;
}

void index_table_add(struct index_table *table, uint32_t directory, uint32_t key, uint32_t value) {
    uint32_t number = take_record(table);
    if (!number) {
        table->has_overflowed = true;
        return;
    }
    table->records[number] = (struct index_record){directory, key, value, 0};
    link_record(table, number);
    table->count++;
}

static struct index_record *find_from(const struct index_table *table, uint32_t number,
                                      uint32_t directory, uint32_t key) {
    for (; number; number = table->records[number].next) {
        struct index_record *record = &table->records[number];
        if (record->directory == directory && record->key == key) {
            return record;
        }
    }
    return NULL;
}

struct index_record *index_table_find(const struct index_table *table, uint32_t directory,
                                      uint32_t key) {
    return find_from(table, *chain_of(table, directory, key), directory, key);
}

struct index_record *index_table_next(const struct index_table *table,
                                      const struct index_record *record) {
    return find_from(table, record->next, record->directory, record->key);
}

void index_table_remove(struct index_table *table, struct index_record *record) {
    if (!record) {
        return;
    }
    uint32_t number = (uint32_t)(record - table->records);
    uint32_t *link = chain_of(table, record->directory, record->key);
    while (*link != number) {
        link = &table->records[*link].next;
    }
    *link = record->next;
    record->next = table->first_free;
    table->first_free = number;
    table->count--;
}
