/* Reading, writing and resizing a file. Past its end, its last block always holds zeros. */
#include "optional/ext2/ext2.h"

#include <string.h>

/* Blocks that follow each other in the image, gathered for one direct transfer. */
struct run {
    uint32_t first;
    uint32_t count;
    char *bytes;
};

static uint64_t smaller(uint64_t first, uint64_t second) {
    return first < second ? first : second;
}

static uint64_t block_size_of(const struct inode *inode) {
    return inode->volume->image.block_size;
}

static uint64_t largest_size(const struct inode *inode) {
    return blocks_most(inode->volume) * block_size_of(inode);
}

static uint64_t blocks_for(const struct inode *inode, uint64_t size) {
    return (size + block_size_of(inode) - 1) / block_size_of(inode);
}

static int set_size(struct inode *inode, uint64_t size) {
    return volume_error(inode->volume,
                        ext2fs_inode_size_set(inode->volume->fs, &inode->disk, (ext2_off64_t)size));
}

static int finish_run(struct inode *inode, struct run *run, bool writes) {
    if (run->count == 0) {
        return 0;
    }
    size_t size = run->count * block_size_of(inode);
    run->count = 0;
    return cache_transfer_directly(&inode->volume->cache, run->first, run->bytes, size, writes);
}

static int extend_run(struct inode *inode, struct run *run, uint32_t block, char *bytes,
                      bool writes) {
    if (run->count && block == run->first + run->count &&
        bytes == run->bytes + run->count * block_size_of(inode)) {
        run->count++;
        return 0;
    }
    int error = finish_run(inode, run, writes);
    *run = (struct run){block, 1, bytes};
    return error;
}

/* `run` is NULL unless the piece is a whole block that should go past the cache. */
static int read_piece(struct inode *inode, char *bytes, size_t size, uint64_t offset,
                      struct run *run) {
    struct cache *cache = &inode->volume->cache;
    struct location location;
    int error = blocks_find(inode, offset / block_size_of(inode), &location);
    if (error || !has_data(location)) {
        memset(bytes, 0, size);
        return error;
    }
    if (run && !cache_is_dirty(cache, location.block)) {
        return extend_run(inode, run, location.block, bytes, false);
    }
    char *cached;
    error = cache_get(cache, location.block, TO_READ, &cached);
    if (!error) {
        memcpy(bytes, cached + offset % block_size_of(inode), size);
    }
    return error;
}

long contents_read(struct inode *inode, void *bytes, size_t size, uint64_t offset, bool direct) {
    uint64_t block_size = block_size_of(inode);
    size = offset < inode_size(inode) ? smaller(size, inode_size(inode) - offset) : 0;
    struct run run = {0};
    int error = 0;
    for (size_t done = 0, piece; done < size && !error; done += piece) {
        piece = smaller(size - done, block_size - (offset + done) % block_size);
        error = read_piece(inode, (char *)bytes + done, piece, offset + done,
                           direct && piece == block_size ? &run : NULL);
    }
    error = error ? error : finish_run(inode, &run, false);
    return error ? error : (long)size;
}

static int write_to_cache(struct inode *inode, uint32_t block, bool is_blank, const char *bytes,
                          size_t size, uint64_t offset) {
    bool is_whole = size == block_size_of(inode);
    char *cached;
    int error = cache_get(&inode->volume->cache, block,
                          is_blank || is_whole ? TO_REPLACE_DATA : TO_CHANGE_DATA, &cached);
    if (!error && is_blank && !is_whole) {
        memset(cached, 0, block_size_of(inode));
    }
    if (!error) {
        memcpy(cached + offset % block_size_of(inode), bytes, size);
    }
    return error;
}

static int write_piece(struct inode *inode, const char *bytes, size_t size, uint64_t offset,
                       struct run *run) {
    struct volume *volume = inode->volume;
    uint64_t index = offset / block_size_of(inode);
    struct location location;
    int error = blocks_find(inode, index, &location);
    uint32_t block = location.block;
    if (!error && !has_data(location)) {
        error = block ? volume_check_room(volume) : blocks_allocate(volume, &block);
    }
    if (error) {
        return error;
    }
    if (run) {
        cache_forget(&volume->cache, block);
        error = extend_run(inode, run, block, (char *)bytes, true);
        volume->cache.lost_write = error ? error : volume->cache.lost_write;
    } else {
        error = write_to_cache(inode, block, !has_data(location), bytes, size, offset);
    }
    if (error && !location.block) {
        ext2fs_block_alloc_stats2(volume->fs, block, -1);
    }
    return error || has_data(location) ? error
                                       : blocks_attach(inode, index, block, !location.block);
}

long contents_write(struct inode *inode, const void *bytes, size_t size, uint64_t offset,
                    bool direct) {
    struct volume *volume = inode->volume;
    uint64_t block_size = block_size_of(inode);
    if (size == 0 || offset >= largest_size(inode)) {
        return size ? -EFBIG : 0;
    }
    size = smaller(size, largest_size(inode) - offset);
    volume->metadata_may_wait = true;
    struct run run = {0};
    size_t done = 0;
    int stopped = 0;
    while (done < size && !stopped) {
        size_t piece = smaller(size - done, block_size - (offset + done) % block_size);
        stopped = write_piece(inode, (const char *)bytes + done, piece, offset + done,
                              direct && piece == block_size ? &run : NULL);
        done += stopped ? 0 : piece;
    }
    int error = volume->cache.lost_write ? -EIO : finish_run(inode, &run, true);
    volume->cache.lost_write = error ? error : volume->cache.lost_write;
    if (!error && done > 0 && offset + done > inode_size(inode)) {
        error = set_size(inode, offset + done);
    }
    if (!error) {
        error = inode_touch(inode, done ? TIMES_OF_A_WRITE : 0);
    }
    volume->metadata_may_wait = false;
    if (error) {
        return error;
    }
    return done ? (long)done : stopped;
}

/* The range is within one block. */
static int zero_piece(struct inode *inode, uint64_t offset, uint64_t end) {
    struct location location = {0};
    int error = offset < end ? blocks_find(inode, offset / block_size_of(inode), &location) : 0;
    if (error || !has_data(location)) {
        return error;
    }
    char *cached;
    error = cache_get(&inode->volume->cache, location.block, TO_CHANGE_DATA, &cached);
    if (!error) {
        memset(cached + offset % block_size_of(inode), 0, end - offset);
    }
    return error;
}

int contents_resize(struct inode *inode, uint64_t size) {
    if (size > largest_size(inode)) {
        return -EFBIG;
    }
    uint64_t kept = smaller(size, inode_size(inode));
    uint64_t kept_blocks = blocks_for(inode, kept);
    int error = zero_piece(inode, kept, kept_blocks * block_size_of(inode));
    if (!error && size < inode_size(inode)) {
        error = blocks_release(inode, kept_blocks, UINT64_MAX);
    }
    error = error ? error : set_size(inode, size);
    return error ? error : inode_touch(inode, TIMES_OF_A_WRITE);
}

static int fill_holes(struct inode *inode, uint64_t first, uint64_t end) {
    struct volume *volume = inode->volume;
    struct run run = {0};
    int error = 0;
    for (uint64_t index = first; index < end && !error; index++) {
        struct location location;
        uint32_t block = 0;
        error = blocks_find(inode, index, &location);
        if (error || location.block) {
            continue;
        }
        error = blocks_allocate(volume, &block);
        if (!error && block != run.first + run.count) {
            volume->cache.lost_write = cache_zero_blocks(&volume->cache, run.first, run.count);
            run = (struct run){.first = block};
        }
        error = error ? error : volume->cache.lost_write;
        error = error ? error : blocks_attach(inode, index, block, true);
        if (!error) {
            run.count++;
        }
    }
    int zeroed = cache_zero_blocks(&volume->cache, run.first, run.count);
    volume->cache.lost_write = zeroed ? zeroed : volume->cache.lost_write;
    return error ? error : zeroed;
}

int contents_reserve(struct inode *inode, uint64_t offset, uint64_t end, bool keeps_size) {
    uint64_t old_blocks = blocks_for(inode, inode_size(inode));
    if (end > largest_size(inode)) {
        return -EFBIG;
    }
    if (keeps_size && blocks_for(inode, end) > old_blocks) {
        return -EOPNOTSUPP; /* A block map cannot say that a block is past the end. */
    }
    inode->volume->metadata_may_wait = true;
    int error = fill_holes(inode, offset / block_size_of(inode), blocks_for(inode, end));
    inode->volume->metadata_may_wait = false;
    if (error) {
        blocks_release(inode, old_blocks, UINT64_MAX); /* This stores the inode too. */
        return error;
    }
    error = keeps_size || end <= inode_size(inode) ? 0 : set_size(inode, end);
    return error ? error : inode_touch(inode, TIMES_OF_A_WRITE);
}

int contents_punch(struct inode *inode, uint64_t offset, uint64_t end) {
    uint64_t block_size = block_size_of(inode);
    end = smaller(end,
                  blocks_for(inode, smaller(inode_size(inode), largest_size(inode))) * block_size);
    uint64_t first = blocks_for(inode, offset);
    uint64_t last = end / block_size;
    int error = first < last ? blocks_release(inode, first, last) : 0;
    error = error ? error : zero_piece(inode, offset, smaller(end, first * block_size));
    error = error || last < first ? error : zero_piece(inode, last * block_size, end);
    return error ? error : inode_touch(inode, TIMES_OF_A_WRITE);
}

long contents_seek(struct inode *inode, uint64_t offset, bool to_data) {
    uint64_t size = smaller(inode_size(inode), INT64_MAX);
    if (offset >= size) {
        return -ENXIO;
    }
    while (offset < size) {
        struct location location;
        int error = blocks_find(inode, offset / block_size_of(inode), &location);
        if (error || has_data(location) == to_data) {
            return error ? error : (long)offset;
        }
        offset = (offset / block_size_of(inode) + location.span) * block_size_of(inode);
    }
    return to_data ? -ENXIO : (long)size;
}
