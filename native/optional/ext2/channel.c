/* The I/O manager through which libext2fs reaches an image. Its errors are positive errnos. */
#include "optional/ext2/ext2.h"

#include <string.h>

static struct volume *being_opened;
static struct struct_io_manager manager;

static errcode_t channel_open(const char *name, int flags, io_channel *channel) {
    (void)name;
    (void)flags;
    being_opened->channel = (struct struct_io_channel){
        .magic = EXT2_ET_MAGIC_IO_CHANNEL,
        .manager = &manager,
        .block_size = EXT2_MIN_BLOCK_SIZE,
        .refcount = 1,
        .private_data = being_opened,
    };
    *channel = &being_opened->channel;
    return 0;
}

/* There is nothing to free, and volumes.c decides when the host has to flush. */
static errcode_t channel_ignore(io_channel channel) {
    (void)channel;
    return 0;
}

static errcode_t channel_set_block_size(io_channel channel, int size) {
    channel->block_size = size;
    return 0;
}

static bool is_zero(const char *bytes, size_t size) {
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static int copy_piece(struct volume *volume, uint64_t offset, char *bytes, size_t size,
                      enum intent intent) {
    uint32_t block_size = volume->image.block_size;
    char *cached;
    int error = cache_get(&volume->cache, (uint32_t)(offset / block_size), intent, &cached);
    if (!error) {
        cached += offset % block_size;
        memcpy(intent == TO_READ ? bytes : cached, intent == TO_READ ? cached : bytes, size);
    }
    return error;
}

static int write_piece(struct volume *volume, uint64_t offset, char *bytes, size_t size) {
    /* A block of zeros is a new map, which has to be there before anything points to it. */
    bool waits = volume->metadata_may_wait && !is_zero(bytes, size);
    int error = volume->metadata_may_wait ? 0 : cache_flush(&volume->cache);
    if (!error) {
        error = waits ? copy_piece(volume, offset, bytes, size, TO_CHANGE_MAP)
                      : cache_write_now(&volume->cache, offset, bytes, size);
    }
    if (error) {
        volume->cache.lost_write = error;
    }
    return error;
}

/* A negative count is in bytes. */
static errcode_t transfer(io_channel channel, uint64_t block, int count, char *bytes, bool writes) {
    struct volume *volume = channel->private_data;
    uint32_t block_size = volume->image.block_size;
    uint64_t left = count < 0 ? (uint64_t) - (int64_t)count : (uint64_t)count * channel->block_size;
    uint64_t offset = block * channel->block_size;
    if (block > UINT32_MAX || offset + left > volume->image.size / block_size * block_size) {
        return EXT2_ET_BAD_BLOCK_NUM;
    }
    int error = 0;
    for (size_t size; left > 0 && !error; left -= size, offset += size, bytes += size) {
        size = block_size - offset % block_size;
        size = size < left ? size : left;
        error = writes ? write_piece(volume, offset, bytes, size)
                       : copy_piece(volume, offset, bytes, size, TO_READ);
    }
    return -error;
}

static errcode_t channel_read64(io_channel channel, unsigned long long block, int count,
                                void *bytes) {
    return transfer(channel, block, count, bytes, false);
}

static errcode_t channel_write64(io_channel channel, unsigned long long block, int count,
                                 const void *bytes) {
    return transfer(channel, block, count, (char *)bytes, true);
}

static errcode_t channel_read(io_channel channel, unsigned long block, int count, void *bytes) {
    return channel_read64(channel, block, count, bytes);
}

static errcode_t channel_write(io_channel channel, unsigned long block, int count,
                               const void *bytes) {
    return channel_write64(channel, block, count, bytes);
}

static struct struct_io_manager manager = {
    .magic = EXT2_ET_MAGIC_IO_MANAGER,
    .name = "liteshield",
    .open = channel_open,
    .close = channel_ignore,
    .flush = channel_ignore,
    .set_blksize = channel_set_block_size,
    .read_blk = channel_read,
    .write_blk = channel_write,
    .read_blk64 = channel_read64,
    .write_blk64 = channel_write64,
};

errcode_t channel_open_filesystem(struct volume *volume, int flags) {
    being_opened = volume;
    return ext2fs_open2("volume", NULL, flags | EXT2_FLAG_64BITS, 0, 0, &manager, &volume->fs);
}
