/*
 * A directory's block has two tables. Its slots give each entry a place in the listing, which it
 * keeps while it exists. Its index finds an entry by name, with open addressing. When either runs
 * short, both are built again in a new block, so the cost of each name does not grow with their
 * number.
 */
#include "tree/private/directories.h"

enum {
    BYTES_PER_SLOT = 16, /* one word in the slots, two in the index, and one to spare */
    FEWEST_SLOTS = 4,
    INDEX_EMPTY = 0,
    INDEX_REMOVED = 1, /* No entry has this place. */
};

/* In a slot, with one more than the next free slot, or with 0. */
static const uint32_t slot_is_free = 1U << 31;

struct directory_tables {
    uint32_t capacity;
    uint32_t *slots;
    uint32_t *index;
    uint32_t index_mask;
};

static struct directory_tables tables_in(struct block block) {
    uint32_t capacity = (uint32_t)(block_size(block) / BYTES_PER_SLOT);
    uint32_t *slots = heap_at(block.place);
    return (struct directory_tables){capacity, slots, slots + capacity, 2 * capacity - 1};
}

struct entry *directory_entry_in(const struct node *directory, uint32_t slot) {
    uint32_t id = tables_in(directory->data).slots[slot];
    return id & slot_is_free ? NULL : entry_at(id);
}

static uint32_t hash_of(const char *name, size_t length) {
    return (uint32_t)hash_text(0, name, length);
}

struct entry *directory_find(const struct node *directory, const char *name, size_t length) {
    if (directory->entry_count == 0) {
        return NULL;
    }
    struct directory_tables own = tables_in(directory->data);
    uint32_t hash = hash_of(name, length);
    for (uint32_t at = hash, id; (id = own.index[at & own.index_mask]) != INDEX_EMPTY; at++) {
        struct entry *entry = entry_at(id);
        if (id != INDEX_REMOVED && entry->hash == hash && entry->length == length &&
            memcmp(entry->name, name, length) == 0) {
            return entry;
        }
    }
    return NULL;
}

static uint32_t *free_place_in_index(struct directory_tables own, uint32_t hash) {
    while (own.index[hash & own.index_mask] > INDEX_REMOVED) {
        hash++;
    }
    return &own.index[hash & own.index_mask];
}

static bool has_room(const struct node *directory) {
    uint32_t capacity = tables_in(directory->data).capacity;
    return (directory->first_free_slot || directory->slot_extent < capacity) &&
           directory->index_load < capacity + capacity / 2;
}

static bool rebuild(struct node *directory) {
    struct directory_tables old = tables_in(directory->data);
    bool is_full = directory->entry_count == old.capacity;
    uint64_t capacity = old.capacity ? (uint64_t)old.capacity * (is_full ? 2 : 1) : FEWEST_SLOTS;
    struct block block = heap_take(capacity * BYTES_PER_SLOT);
    if (!block.place) {
        return false;
    }
    struct directory_tables new = tables_in(block);
    memcpy(new.slots, old.slots, directory->slot_extent * sizeof *new.slots);
    memset(new.index, INDEX_EMPTY, (new.index_mask + 1ULL) * sizeof *new.index);
    for (uint32_t slot = 0; slot < directory->slot_extent; slot++) {
        const struct entry *entry = directory_entry_in(directory, slot);
        if (entry) {
            *free_place_in_index(new, entry->hash) = heap_place(entry);
        }
    }
    JOURNAL_SET(directory->data, block);
    JOURNAL_SET(directory->index_load, directory->entry_count);
    return true;
}

static uint32_t take_slot(struct node *directory) {
    if (!directory->first_free_slot) {
        JOURNAL_SET(directory->slot_extent, directory->slot_extent + 1);
        return directory->slot_extent - 1;
    }
    uint32_t slot = directory->first_free_slot - 1;
    JOURNAL_SET(directory->first_free_slot, tables_in(directory->data).slots[slot] & ~slot_is_free);
    return slot;
}

struct entry *directory_add(struct node *directory, const char *name, size_t length,
                            struct node *node) {
    struct block old_tables = directory->data;
    struct entry *entry = entry_at(heap_take(sizeof *entry + length + 1).place);
    if (!entry || (!has_room(directory) && !rebuild(directory))) {
        return NULL;
    }
    *entry = (struct entry){.node = node_id(node),
                            .next_name = node->first_name,
                            .directory = node_id(directory),
                            .directory_serial = directory->serial,
                            .slot = take_slot(directory),
                            .hash = hash_of(name, length),
                            .length = (uint8_t)length};
    ((char *)memcpy(entry->name, name, length))[length] = '\0';

    struct directory_tables own = tables_in(directory->data);
    uint32_t *place = free_place_in_index(own, entry->hash);
    JOURNAL_SET(directory->index_load, directory->index_load + (*place == INDEX_EMPTY ? 1 : 0));
    JOURNAL_SET(*place, heap_place(entry));
    JOURNAL_SET(own.slots[entry->slot], heap_place(entry));
    JOURNAL_SET(directory->entry_count, directory->entry_count + 1);
    JOURNAL_SET(node->first_name, heap_place(entry));
    if (old_tables.place != directory->data.place) {
        heap_give_later(old_tables);
    }
    return entry;
}

void entry_free(struct entry *entry) {
    heap_give((struct block){heap_place(entry), heap_order_for(sizeof *entry + entry->length + 1)});
}

static void unchain(struct entry *entry) {
    struct node *node = node_at(entry->node);
    if (node->first_name == heap_place(entry) && !entry->next_name) {
        JOURNAL_SET(entry->is_deleted, true);
        if (is_directory(node)) {
            JOURNAL_SET(parent_of(entry)->opens, parent_of(entry)->opens + 1);
        }
        node_consider_freeing(node);
        return;
    }
    uint32_t *link = &node->first_name;
    while (*link != heap_place(entry)) {
        link = &entry_at(*link)->next_name;
    }
    JOURNAL_SET(*link, entry->next_name);
    entry_free(entry);
}

void directory_remove(struct node *directory, struct entry *entry) {
    struct directory_tables own = tables_in(directory->data);
    uint32_t at = entry->hash;
    while (own.index[at & own.index_mask] != heap_place(entry)) {
        at++;
    }
    JOURNAL_SET(own.index[at & own.index_mask], INDEX_REMOVED);
    JOURNAL_SET(own.slots[entry->slot], slot_is_free | directory->first_free_slot);
    JOURNAL_SET(directory->first_free_slot, entry->slot + 1);
    JOURNAL_SET(directory->entry_count, directory->entry_count - 1);
    unchain(entry);
}
