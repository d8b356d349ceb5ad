/*
 * Host descriptors that fs has handed to this process, for `access: direct`. They are only a cache:
 * fork inherits it, exec drops it, and a missing one is asked for again.
 */
#pragma once

#include "tables.h"
#include "thread.h"

struct direct_entry {
    uint32_t generation; /* of the description that it was handed in for */
    _Atomic int fd;      /* 0 if there is none */
    /* See hot_reads.h. */
    uint32_t small_reads;
    uint32_t mapped_size;
    _Atomic uint32_t
        usable_size; /* 0 without a mapping, or once the file has been seen to shrink */
    uintptr_t mapping;
};

extern struct direct_entry direct_entries[MAX_DESCRIPTIONS];

/* The descriptor if the process has it already, or 0. */
static inline int direct_cached(const struct description *description) {
    const struct direct_entry *entry = &direct_entries[index_of(description)];
    int fd = atomic_load_explicit(&entry->fd, memory_order_acquire);
    bool current = entry->generation == description->generation;
    return current && !current_process()->borrows_memory ? fd : 0;
}

static inline bool direct_is_open(const struct description *description) {
    return description->kind == KIND_FILE && direct_cached(description);
}

/* The descriptor, fetched if need be, or 0 if this file or process cannot have one. */
int direct_open(struct description *description);

/* The descriptor, if the process has it and the filter lets it change the file through it, or 0. */
int direct_short_cut(const struct description *description);

/* Closes the descriptor, if the process has one. The host's error goes to the thread's record. */
void direct_close(const struct description *description);
