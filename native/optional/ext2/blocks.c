/*
 * Finding, adding and removing a file's blocks. Every read and write looks one up, so block maps
 * are read in place in the cache. The library would copy each level.
 */
#include "optional/ext2/ext2.h"

enum {
    MAP_LEVELS = 3
};

/* The word that names a block: in a map, or in the inode if `map` is 0. */
struct slot {
    bool exists;
    uint32_t map;
    uint32_t position;
};

static bool has_extents(const struct inode *inode) {
    return inode->disk.i_flags & EXT4_EXTENTS_FL;
}

static uint64_t slots_in_map(const struct volume *volume) {
    return volume->image.block_size / sizeof(uint32_t);
}

uint64_t blocks_most(const struct volume *volume) {
    uint64_t slots = slots_in_map(volume);
    return EXT2_NDIR_BLOCKS + slots + slots * slots + slots * slots * slots;
}

static int check_block(struct volume *volume, uint64_t block) {
    struct ext2_super_block *super = volume->fs->super;
    return block == 0 || (block > super->s_first_data_block && block < super->s_blocks_count)
               ? 0
               : volume_damaged(volume, "a file has a block outside the volume");
}

static int find_in_map(struct inode *inode, uint64_t index, struct location *location,
                       struct slot *slot) {
    struct volume *volume = inode->volume;
    uint64_t slots = slots_in_map(volume);
    uint64_t span = 1;
    *slot = (struct slot){.position = (uint32_t)index};
    if (index >= EXT2_NDIR_BLOCKS) {
        slot->position = EXT2_IND_BLOCK;
        for (index -= EXT2_NDIR_BLOCKS, span = slots; index >= span; span *= slots) {
            index -= span;
            if (++slot->position == EXT2_IND_BLOCK + MAP_LEVELS) {
                return -EFBIG;
            }
        }
    }
    uint32_t block = inode->disk.i_block[slot->position];
    int error = check_block(volume, block);
    while (!error && block && span > 1) {
        char *map = NULL;
        error = cache_get(&volume->cache, block, TO_READ, &map);
        span /= slots;
        *slot = (struct slot){.map = block, .position = (uint32_t)(index / span % slots)};
        block = error ? 0 : ((const uint32_t *)map)[slot->position];
        error = error ? error : check_block(volume, block);
    }
    slot->exists = span == 1;
    *location = (struct location){.block = block, .span = span - index % span};
    return error;
}

static int set_slot(struct inode *inode, struct slot slot, uint32_t block) {
    char *map = (char *)inode->disk.i_block;
    int error = slot.map ? cache_get(&inode->volume->cache, slot.map, TO_CHANGE_MAP, &map) : 0;
    if (!error) {
        ((uint32_t *)map)[slot.position] = block;
    }
    return error;
}

/* After ext2fs_extent_goto, the library's own step to the next leaf enters the same one again. */
static errcode_t find_following(ext2_extent_handle_t tree, struct ext2fs_extent *extent) {
    errcode_t code = ext2fs_extent_get(tree, EXT2_EXTENT_NEXT_SIB, extent);
    while (code == EXT2_ET_EXTENT_NO_NEXT && !ext2fs_extent_get(tree, EXT2_EXTENT_UP, extent)) {
        code = ext2fs_extent_get(tree, EXT2_EXTENT_NEXT_SIB, extent);
    }
    return code;
}

/* The extent that holds the block, or else the next one or the branch that starts with it. */
static errcode_t find_extent(struct inode *inode, uint64_t index, struct ext2fs_extent *extent) {
    ext2_extent_handle_t tree;
    errcode_t code = ext2fs_extent_open2(inode->volume->fs, inode->number, &inode->disk, &tree);
    if (code) {
        return code;
    }
    code = ext2fs_extent_goto(tree, index);
    if (!code || code == EXT2_ET_EXTENT_NOT_FOUND) {
        code = ext2fs_extent_get(tree, EXT2_EXTENT_CURRENT, extent);
    }
    if (!code && extent->e_lblk + extent->e_len <= index) {
        code = find_following(tree, extent);
    }
    ext2fs_extent_free(tree);
    return code;
}

static int find_in_extents(struct inode *inode, uint64_t index, struct location *location) {
    struct ext2fs_extent extent = {0};
    errcode_t code = find_extent(inode, index, &extent);
    *location = (struct location){.span = UINT32_MAX};
    if (code) {
        bool is_past_all = code == EXT2_ET_EXTENT_NO_NEXT || code == EXT2_ET_NO_CURRENT_NODE;
        return is_past_all ? 0 : volume_error(inode->volume, code);
    }
    if (extent.e_lblk > index) {
        location->span = extent.e_lblk - index;
        return 0;
    }
    if (extent.e_lblk + extent.e_len <= index || !(extent.e_flags & EXT2_EXTENT_FLAGS_LEAF)) {
        return volume_damaged(inode->volume, "a file's extents are out of order");
    }
    uint64_t block = extent.e_pblk + index - extent.e_lblk;
    *location = (struct location){
        .block = (uint32_t)block,
        .is_unwritten = extent.e_flags & EXT2_EXTENT_FLAGS_UNINIT,
        .span = extent.e_lblk + extent.e_len - index,
    };
    return check_block(inode->volume, block);
}

int blocks_find(struct inode *inode, uint64_t index, struct location *location) {
    struct slot slot;
    *location = (struct location){.span = 1};
    return has_extents(inode) ? find_in_extents(inode, index, location)
                              : find_in_map(inode, index, location, &slot);
}

/* The groups' counts spare the library a search through the bitmaps of those that are full. */
errcode_t blocks_find_free(ext2_filsys fs, blk64_t goal, blk64_t *found) {
    if (goal < fs->super->s_first_data_block || goal >= ext2fs_blocks_count(fs->super)) {
        goal = fs->super->s_first_data_block;
    }
    dgrp_t group = ext2fs_group_of_blk2(fs, goal);
    while (group + 1 < fs->group_desc_count && ext2fs_bg_free_blocks_count(fs, group) == 0) {
        goal = ext2fs_group_first_block2(fs, ++group);
    }
    return ext2fs_new_block2(fs, goal, fs->block_map, found);
}

int blocks_allocate(struct volume *volume, uint32_t *block) {
    blk64_t found = 0;
    int error = volume_check_room(volume);
    error = error ? error
                  : volume_error(volume, ext2fs_new_block2(volume->fs, volume->allocation_goal,
                                                           NULL, &found));
    if (!error) {
        ext2fs_block_alloc_stats2(volume->fs, found, +1);
        cache_forget(&volume->cache, (uint32_t)found);
        *block = (uint32_t)found;
        volume->allocation_goal = *block + 1;
    }
    return error;
}

/* Changing extents can move others, so that must not wait. */
static int attach_by_library(struct inode *inode, uint64_t index, blk64_t block) {
    struct volume *volume = inode->volume;
    bool may_wait = volume->metadata_may_wait;
    volume->metadata_may_wait &= !has_extents(inode);
    errcode_t code =
        ext2fs_bmap2(volume->fs, inode->number, &inode->disk, NULL,
                     BMAP_SET | (has_extents(inode) ? 0 : BMAP_ALLOC), index, NULL, &block);
    volume->metadata_may_wait = may_wait;
    return volume_error(volume, code);
}

int blocks_attach(struct inode *inode, uint64_t index, uint32_t block, bool is_new) {
    ext2_filsys fs = inode->volume->fs;
    struct location location;
    struct slot slot = {0};
    int error = has_extents(inode) ? 0 : find_in_map(inode, index, &location, &slot);
    if (!error) {
        error = slot.exists ? set_slot(inode, slot, block) : attach_by_library(inode, index, block);
    }
    if (is_new && error) {
        ext2fs_block_alloc_stats2(fs, block, -1);
    } else if (is_new) {
        ext2fs_iblk_add_blocks(fs, &inode->disk, 1);
    }
    return error;
}

/* libext2fs 1.47.0 frees the wrong blocks of a block map unless the range has no end. */
static int release_from_map(struct inode *inode, uint64_t first, uint64_t end) {
    ext2_filsys fs = inode->volume->fs;
    struct location location = {0};
    int error = 0;
    for (uint64_t index = first; index < end && !error; index += location.span) {
        struct slot slot;
        error = find_in_map(inode, index, &location, &slot);
        error = error || !location.block ? error : set_slot(inode, slot, 0);
        if (!error && location.block) {
            ext2fs_block_alloc_stats2(fs, location.block, -1);
            ext2fs_iblk_sub_blocks(fs, &inode->disk, 1);
        }
    }
    int stored = inode_store(inode); /* This flushes the maps, before any block is used again. */
    return error ? error : stored;
}

int blocks_release(struct inode *inode, uint64_t first, uint64_t end) {
    struct volume *volume = inode->volume;
    if (end == UINT64_MAX) {
        return volume_error(
            volume, ext2fs_punch(volume->fs, inode->number, &inode->disk, NULL, first, ~0ULL));
    }
    if (!has_extents(inode)) {
        return release_from_map(inode, first, end);
    }
    int error = volume_check_room(volume); /* An extent may be split. */
    return error ? error
                 : volume_error(volume, ext2fs_punch(volume->fs, inode->number, &inode->disk, NULL,
                                                     first, end - 1));
}
