/*
 * A volume's blocks in memory: a fixed number of pages, reused by the clock algorithm.
 *
 * The order of writes is what makes a killed service safe. Only two kinds may wait: file data, and
 * metadata that merely makes such data reachable. Data is written before that metadata, and both
 * before any other write, so the image always holds some prefix of what the guest did.
 *
 * The volumes' lock guards all of it. Functions return 0 or -errno.
 */
#pragma once

#include "optional/ext2/image.h"

#include <stddef.h>

struct cache {
    const struct image *image;
    char *memory;
    struct page *pages; /* page 0 ends a chain */
    uint32_t *chains;
    uint32_t *queue; /* pages that have been dirtied, in that order */
    uint32_t capacity;
    uint32_t extent; /* pages from here on are untouched */
    uint32_t first_free;
    uint32_t hand;
    uint32_t queued;
    int lost_write; /* the error of a write or a flush that cannot be tried again */
};

enum intent {
    TO_READ,
    TO_CHANGE_DATA,
    TO_REPLACE_DATA, /* the caller fills the whole block */
    TO_CHANGE_MAP,
};

/* For set-up. The first gives zeroed memory that costs nothing until it is used. */
void *cache_reserve(size_t size);
void cache_create(struct cache *cache, const struct image *image, uint64_t size);

/* The bytes stay valid until the next call on this cache. */
int cache_get(struct cache *cache, uint32_t block, enum intent intent, char **bytes);

bool cache_is_dirty(const struct cache *cache, uint32_t block);
void cache_forget(struct cache *cache, uint32_t block);

/* A mark that a block's checksum was right, which lasts while the block is in the cache. */
bool cache_is_verified(const struct cache *cache, uint32_t block);
void cache_mark_verified(struct cache *cache, uint32_t block);

/* Passes everything that waits to the host, which makes it durable only on fsync. */
int cache_flush(struct cache *cache);

/* Writes at once, within one block, and keeps the cache in step. */
int cache_write_now(struct cache *cache, uint64_t offset, const void *bytes, size_t size);

/* These go past the cache, and the second past the host's too. */
int cache_zero_blocks(struct cache *cache, uint32_t first, uint32_t count);
int cache_transfer_directly(struct cache *cache, uint32_t first, void *bytes, size_t size,
                            bool writes);
