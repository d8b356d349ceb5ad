/*
 * The memory of private files, in blocks whose sizes are powers of two. A block that was given back
 * is used again first, since touching a fresh page costs ten times as much as filling it.
 *
 * These need the tables' lock, and go through the journal. A change takes all its blocks before it
 * gives any, so that undoing it finds their contents as they were.
 */
#pragma once

#include "tree/private/journal.h"

static inline char *heap_bytes(void) {
    return (char *)shared + areas.private_files.offset;
}

static inline void *heap_at(uint32_t place) {
    return heap_bytes() + ((uint64_t)place << SMALLEST_ORDER);
}

static inline uint32_t heap_place(const void *address) {
    return (uint32_t)(((const char *)address - heap_bytes()) >> SMALLEST_ORDER);
}

static inline uint64_t block_size(struct block block) {
    return block.place ? 1ULL << block.order : 0;
}

uint32_t heap_order_for(uint64_t size);

/* Its place is 0 if the heap is full. What it holds is undefined. */
struct block heap_take(uint64_t size);
void heap_give(struct block block);

/* For a change that may take more blocks yet. This one is given as it is trimmed. */
void heap_give_later(struct block block);

/* A block with the text and a NUL. */
struct block heap_take_text(const char *text, size_t length);

/* Between changes. It also returns to the host what it has kept of free blocks beyond 16 MiB. */
void heap_trim(void);
