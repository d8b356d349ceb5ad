/*
 * mmap. A file that the guest maps is copied into one memfd, which from then on serves its reads
 * and gets its writes along with the volume. Stores through a mapping reach only the memfd, and
 * are found by comparing the two.
 */
#include "optional/ext2/ext2.h"

#include "lib/confine/descriptors.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    MAX_MAPPED_FILES = 4096,
    /* What stays in memory without a mapping, so that a program's next start need not copy it. */
    KEPT_FILES = 64,
    KEPT_BYTES = 32 << 20,
    CHUNK_SIZE = REQUEST_BUFFER_SIZE,
};

static struct open_inode *mapped[MAX_MAPPED_FILES]; /* the newest last */
static size_t mapped_count;
static char in_memory[CHUNK_SIZE];
static char on_volume[CHUNK_SIZE];

static int store_chunk(void *context, size_t size, uint64_t offset) {
    struct inode *inode = context;
    long result = contents_read(inode, on_volume, size, offset, false);
    size_t block_size = inode->volume->image.block_size;
    for (size_t done = 0; done < size && result >= 0; done += block_size) {
        size_t piece = size - done < block_size ? size - done : block_size;
        if (memcmp(in_memory + done, on_volume + done, piece) != 0) {
            result = contents_write(inode, in_memory + done, piece, offset + done, false);
        }
    }
    return result < 0 ? (int)result : 0;
}

int mappings_store(struct open_inode *open) {
    if (!open || !open->stand_in.may_hold_stores) {
        return 0;
    }
    struct inode inode;
    int error = volume_check_changeable(open->volume);
    error = error ? error : inode_load(open->volume, open->number, &inode);
    if (error) {
        return error;
    }
    struct store_target target = {inode_size(&inode), in_memory, CHUNK_SIZE, store_chunk, &inode};
    return stand_in_store(&open->stand_in, &target);
}

int mappings_store_all(const struct volume *volume) {
    int first_error = 0;
    for (size_t i = 0; i < mapped_count; i++) {
        int error = mapped[i]->volume == volume ? mappings_store(mapped[i]) : 0;
        first_error = first_error ? first_error : error;
    }
    return first_error;
}

void mappings_discard(struct open_inode *open) {
    size_t kept = 0;
    for (size_t i = 0; i < mapped_count; i++) {
        if (mapped[i] != open) {
            mapped[kept++] = mapped[i];
        }
    }
    mapped_count = kept;
    stand_in_drop_memory(&open->stand_in);
    open_inode_drop_if_unused(open);
}

static uint64_t size_in_memory(const struct open_inode *open) {
    off_t size = lseek(open->stand_in.memory_fd, 0, SEEK_END);
    return size < 0 ? 0 : (uint64_t)size;
}

static void discard_unmapped(void) {
    uint64_t bytes = 0;
    size_t files = 0;
    for (size_t i = mapped_count; i-- > 0;) {
        struct open_inode *open = mapped[i];
        if (stand_in_is_mapped(&open->stand_in)) {
            continue;
        }
        bytes += size_in_memory(open);
        if ((++files > KEPT_FILES || bytes > KEPT_BYTES) && mappings_store(open) == 0) {
            mappings_discard(open);
        }
    }
}

void mappings_note_closed(struct open_inode *open) {
    if (open->stand_in.memory_fd >= 0 && mappings_store(open) == 0 &&
        size_in_memory(open) > KEPT_BYTES && !stand_in_is_mapped(&open->stand_in)) {
        mappings_discard(open);
    }
}

/* Holes stay holes. No sound file has more data than its volume. */
static int copy_to_memory(struct inode *inode, int fd) {
    if (ftruncate(fd, (off_t)inode_size(inode)) < 0) {
        return -errno;
    }
    long offset = 0;
    for (uint64_t copied = 0; (offset = contents_seek(inode, (uint64_t)offset, true)) >= 0;
         copied++) {
        if (copied > inode->volume->fs->super->s_blocks_count) {
            return volume_damaged(inode->volume, "a file has a block many times");
        }
        long size = contents_read(inode, on_volume, inode->volume->image.block_size,
                                  (uint64_t)offset, false);
        if (size < 0 || pwrite(fd, on_volume, (size_t)size, offset) != size) {
            return size < 0 ? (int)size : -ENOMEM;
        }
        offset += size;
    }
    return offset == -ENXIO ? 0 : (int)offset;
}

static int bring_into_memory(struct open_inode *open) {
    discard_unmapped();
    int fd = mapped_count < MAX_MAPPED_FILES ? memfd_create("liteshield-volume", 0) : -1;
    struct inode inode;
    int error = fd < 0 ? -ENOMEM : inode_load(open->volume, open->number, &inode);
    error = error ? error : copy_to_memory(&inode, fd);
    if (error) {
        close_if_open(&fd);
        return error;
    }
    open->stand_in.memory_fd = fd;
    mapped[mapped_count++] = open;
    return 0;
}

int mappings_lend(struct open_inode *open, bool writable) {
    int error = open->stand_in.memory_fd < 0 ? bring_into_memory(open) : 0;
    return error ? error : stand_in_lend(&open->stand_in, writable);
}
