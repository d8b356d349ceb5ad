/*
 * The four large areas that follow `struct shared` in its memfd.
 *
 * In full they take 34 GiB of addresses. A confined service cannot map more later, so under a limit
 * on addresses or on the size of files the launcher makes them smaller from the start. Every
 * process derives the layout from one number and keeps it in private memory. The services get that
 * number from the launcher, and never from shared memory.
 */
#pragma once

#include "ipc/shared.h"

#define LARGEST_AREA_LIMIT (2 * PRIVATE_FILES_SIZE)
#define SMALLEST_AREA_LIMIT (16ULL << 20)

struct area {
    uint64_t offset;
    uint64_t count; /* of its items: a power of two */
};

struct shared_layout {
    struct area tables;
    struct area requests;
    struct area rings;
    struct area private_files; /* Its items are bytes, and no service reads them. */
    uint64_t size;
};

extern struct shared_layout areas;

static inline struct area area_append(struct shared_layout *whole, uint64_t count,
                                      uint64_t item_size, uint64_t area_limit) {
    while (count * item_size > area_limit) {
        count /= 2;
    }
    struct area area = {whole->size, count};
    whole->size += count * item_size;
    return area;
}

/* `area_limit` is in bytes. Rings run out first, so they get more, at the cost of private files. */
static inline struct shared_layout layout_within(uint64_t area_limit) {
    struct shared_layout whole = {.size = sizeof(struct shared)};
    whole.tables = area_append(&whole, MAX_PROCESSES, sizeof(struct descriptor_table), area_limit);
    whole.requests = area_append(&whole, MAX_THREADS, sizeof(struct request), area_limit);
    whole.rings = area_append(&whole, MAX_ENDPOINTS, RING_SIZE, 2 * area_limit);
    whole.private_files = area_append(&whole, PRIVATE_FILES_SIZE, 1, area_limit / 2);
    return whole;
}

/* Stays inside the area whatever the index. */
static inline void *area_item(struct area area, uint64_t index, uint64_t item_size) {
    return (char *)shared + area.offset + (index & (area.count - 1)) * item_size;
}

static inline struct descriptor_table *descriptor_table_at(uint32_t process_slot) {
    return area_item(areas.tables, process_slot, sizeof(struct descriptor_table));
}

/* The table that a process uses, which after CLONE_FILES is not its own. */
static inline struct descriptor_table *descriptor_table_of(uint32_t process_slot) {
    uint32_t lender = atomic_load(&descriptor_table_at(process_slot)->lender);
    return descriptor_table_at(lender ? lender : process_slot);
}

static inline struct request *request_at(uint32_t thread_slot) {
    return area_item(areas.requests, thread_slot, sizeof(struct request));
}

/* How many endpoints have a ring: so many from 0 up, and as many from FIRST_NET_ENDPOINT up. */
static inline uint32_t rings_for_each_side(void) {
    return (uint32_t)areas.rings.count / 2;
}

static inline char *ring_at(uint32_t endpoint) {
    uint32_t first = endpoint % MAX_ENDPOINTS < FIRST_NET_ENDPOINT ? 0 : rings_for_each_side();
    return area_item(areas.rings, first + (endpoint & (rings_for_each_side() - 1)), RING_SIZE);
}
