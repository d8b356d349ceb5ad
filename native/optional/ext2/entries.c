/*
 * Reading and changing one block of a directory. Each entry states its size, which includes any gap
 * after it. A change never moves an entry that is in use, and reaches the image in one write.
 */
#include "optional/ext2/directory_parts.h"

enum {
    LARGEST_BLOCK = 4096,
    HEADER_SIZE = 8,
};

/* The block that is being changed. */
static _Alignas(struct ext2_dir_entry) char draft[LARGEST_BLOCK + sizeof(struct ext2_dir_entry)];

static struct ext2_dir_entry *draft_entry(uint32_t offset) {
    return (struct ext2_dir_entry *)(draft + offset);
}

static bool has_checksums(const struct inode *directory) {
    return ext2fs_has_feature_metadata_csum(directory->volume->fs->super);
}

/* A checksum follows the entries, in the guise of an unused one. */
static uint32_t room_in_block(const struct inode *directory) {
    uint32_t size = directory->volume->image.block_size;
    return has_checksums(directory) ? size - sizeof(struct ext2_dir_entry_tail) : size;
}

static int verify_checksum(const struct inode *directory, uint32_t block) {
    struct volume *volume = directory->volume;
    if (!has_checksums(directory) || cache_is_verified(&volume->cache, block)) {
        return 0;
    }
    errcode_t code = ext2fs_read_dir_block4(volume->fs, block, draft, 0, directory->number);
    if (!code) {
        cache_mark_verified(&volume->cache, block);
    }
    return volume_error(volume, code);
}

static struct known_block *slot_for(const struct inode *directory, uint32_t index) {
    const uint32_t golden_ratio = 0x9e3779b1;
    return &directory->volume
                ->known_blocks[(directory->number * golden_ratio + index) % KNOWN_BLOCKS];
}

void entries_forget(const struct inode *directory) {
    for (uint32_t index = 0; index < directory_block_count(directory) && index < KNOWN_BLOCKS;
         index++) {
        struct known_block *known = slot_for(directory, index);
        if (known->directory == directory->number) {
            *known = (struct known_block){0};
        }
    }
}

/* The library searches extents one by one, and a large directory has many. A hole is block 0. */
static int locate(struct inode *directory, uint32_t index, uint32_t *block) {
    struct known_block *known = slot_for(directory, index);
    if (known->directory != directory->number || known->index != index) {
        struct location location;
        int error = blocks_find(directory, index, &location);
        if (error || !has_data(location)) {
            *block = 0;
            return error;
        }
        *known = (struct known_block){directory->number, index, location.block};
    }
    *block = known->block;
    return 0;
}

static int load(struct entries *entries, uint32_t index) {
    struct inode *directory = entries->directory;
    struct volume *volume = directory->volume;
    if (directory_block_count(directory) > volume->fs->super->s_blocks_count) {
        return volume_damaged(volume, "a directory is larger than the volume");
    }
    int error = locate(directory, index, &entries->block);
    if (error || !entries->block) {
        return error;
    }
    char *bytes = NULL;
    error = verify_checksum(directory, entries->block);
    error = error ? error : cache_get(&volume->cache, entries->block, TO_READ, &bytes);
    entries->bytes = bytes;
    return error;
}

struct entries entries_of(struct inode *directory, uint32_t index) {
    struct entries entries = {.directory = directory};
    entries.error = load(&entries, index);
    return entries;
}

static bool is_sound(const struct ext2_dir_entry *entry, uint32_t bytes_left) {
    return bytes_left >= HEADER_SIZE && entry->rec_len % 4 == 0 && entry->rec_len <= bytes_left &&
           entry->rec_len >= HEADER_SIZE + name_of(entry).length;
}

/* Every entry is first read here, whether it is in use or not. */
static inline const struct ext2_dir_entry *step(struct entries *entries) {
    struct volume *volume = entries->directory->volume;
    uint32_t bytes_left = volume->image.block_size - entries->end;
    if (!entries->bytes || bytes_left == 0) {
        return NULL;
    }
    const struct ext2_dir_entry *entry = (const void *)(entries->bytes + entries->end);
    if (!is_sound(entry, bytes_left)) {
        entries->error = volume_damaged(volume, "a directory's entry has a wrong length");
        return NULL;
    }
    entries->end += entry->rec_len;
    return entry;
}

const struct ext2_dir_entry *entries_next(struct entries *entries) {
    const struct ext2_dir_entry *entry = step(entries);
    while (entry && !entry->inode) {
        entry = step(entries);
    }
    return entry;
}

/* The offsets of an entry and of the one before it, which are equal for a block's first. */
struct match {
    uint32_t offset;
    uint32_t previous;
};

static int find(struct entries *entries, struct name name, struct match *match) {
    *match = (struct match){0};
    for (const struct ext2_dir_entry *entry; (entry = step(entries));) {
        if (entry->inode && name_of(entry).length == name.length &&
            memcmp(entry->name, name.text, name.length) == 0) {
            return 0;
        }
        *match = (struct match){.offset = entries->end, .previous = match->offset};
    }
    return entries->error ? entries->error : -ENOENT;
}

int entries_find(struct inode *directory, uint32_t index, struct name name, ext2_ino_t *number) {
    struct entries entries = entries_of(directory, index);
    struct match match;
    int error = find(&entries, name, &match);
    if (!error) {
        memcpy(number, entries.bytes + match.offset, sizeof *number);
    }
    return error;
}

static struct entries draft_of(struct inode *directory, uint32_t index) {
    struct entries entries = entries_of(directory, index);
    if (entries.bytes) {
        entries.bytes = memcpy(draft, entries.bytes, directory->volume->image.block_size);
    }
    return entries;
}

static int store_draft(const struct inode *directory, uint32_t block) {
    struct volume *volume = directory->volume;
    return volume_error(volume,
                        ext2fs_write_dir_block4(volume->fs, block, draft, 0, directory->number));
}

static void point(const struct inode *directory, struct ext2_dir_entry *entry,
                  struct target target) {
    bool has_types = ext2fs_has_feature_filetype(directory->volume->fs->super);
    entry->inode = target.number;
    ext2fs_dirent_set_file_type(entry, has_types ? target.file_type : EXT2_FT_UNKNOWN);
}

int entries_replace(struct inode *directory, uint32_t index, struct name name,
                    struct target target) {
    struct entries entries = draft_of(directory, index);
    struct match match;
    int error = find(&entries, name, &match);
    if (error) {
        return error;
    }
    point(directory, draft_entry(match.offset), target);
    return store_draft(directory, entries.block);
}

int entries_remove(struct inode *directory, uint32_t index, struct name name) {
    struct entries entries = draft_of(directory, index);
    struct match match;
    int error = find(&entries, name, &match);
    if (error) {
        return error;
    }
    draft_entry(match.offset)->inode = 0;
    draft_entry(match.previous)->rec_len = (uint16_t)(entries.end - match.previous);
    return store_draft(directory, entries.block);
}

static void fill_gap(const struct inode *directory, uint32_t start, uint32_t end, struct name name,
                     struct target target) {
    struct ext2_dir_entry *entry = draft_entry(start);
    memset(entry, 0, EXT2_DIR_REC_LEN(name.length));
    entry->rec_len = (uint16_t)(end - start);
    entry->name_len = (uint16_t)name.length;
    memcpy(entry->name, name.text, name.length);
    point(directory, entry, target);
}

int entries_add(struct inode *directory, uint32_t index, struct name name, struct target target) {
    struct entries entries = draft_of(directory, index);
    uint32_t owner = 0; /* the entry whose size includes the gap */
    uint32_t gap = 0;
    bool has_merged = false;
    for (const struct ext2_dir_entry *entry;
         (entry = step(&entries)) && entries.end <= room_in_block(directory);) {
        uint32_t offset = entries.end - entry->rec_len;
        if (entry->inode) {
            owner = offset;
            gap = offset + EXT2_DIR_REC_LEN(name_of(entry).length);
        } else if (offset != owner) {
            draft_entry(owner)->rec_len = (uint16_t)(entries.end - owner);
            has_merged = true;
        }
        if (entries.end - gap >= EXT2_DIR_REC_LEN(name.length)) {
            draft_entry(owner)->rec_len = (uint16_t)(gap - owner);
            fill_gap(directory, gap, entries.end, name, target);
            return store_draft(directory, entries.block);
        }
    }
    /* The library may split this block next, and takes a full one to have no unused entries. */
    int error = entries.error;
    if (!error && has_merged) {
        error = store_draft(directory, entries.block);
    }
    return error ? error : -ENOENT;
}

static int check_can_grow(struct inode *directory) {
    if (directory->disk.i_size > INT32_MAX - LARGEST_BLOCK) {
        return -ENOSPC;
    }
    struct location location;
    int error = blocks_find(directory, directory_block_count(directory), &location);
    if (!error && location.block) {
        return volume_damaged(directory->volume, "a directory has blocks past its end");
    }
    return error;
}

int entries_append(struct inode *directory, struct name name, struct target target) {
    ext2_filsys fs = directory->volume->fs;
    uint32_t block = 0;
    int error = check_can_grow(directory);
    error = error ? error : blocks_allocate(directory->volume, &block);
    if (error) {
        return error;
    }
    memset(draft, 0, fs->blocksize);
    fill_gap(directory, 0, room_in_block(directory), name, target);
    if (has_checksums(directory)) {
        ext2fs_initialize_dirent_tail(fs, EXT2_DIRENT_TAIL(draft, fs->blocksize));
    }
    error = store_draft(directory, block);
    if (error) {
        ext2fs_block_alloc_stats2(fs, block, -1);
        return error;
    }
    uint32_t index = directory_block_count(directory);
    error = blocks_attach(directory, index, block, true);
    if (error) {
        return error;
    }
    directory->disk.i_size = (index + 1) * fs->blocksize;
    return inode_store(directory);
}
