/* An inode's fields, its owner as the guest sees it, and its birth and death. */
#include "optional/ext2/ext2.h"

#include "fs/stored_files.h"
#include "fs/tree.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    NANOS_PER_SECOND = 1000 * 1000 * 1000
};

int inode_load(struct volume *volume, ext2_ino_t number, struct inode *inode) {
    *inode = (struct inode){.volume = volume, .number = number};
    return volume_error(
        volume, ext2fs_read_inode_full(volume->fs, number, &inode->disk, sizeof inode->large));
}

int inode_store(struct inode *inode) {
    return volume_error(inode->volume, ext2fs_write_inode_full(inode->volume->fs, inode->number,
                                                               &inode->disk, sizeof inode->large));
}

/* Either is NULL if the inode is too small for it. */
struct time_fields {
    __u32 *seconds;
    __u32 *extra; /* nanoseconds, above two more bits of seconds */
};

static __u32 *if_present(struct inode *inode, __u32 *field) {
    size_t end = (size_t)((char *)(field + 1) - (char *)&inode->large);
    return end <= EXT2_GOOD_OLD_INODE_SIZE + (size_t)inode->large.i_extra_isize ? field : NULL;
}

static struct time_fields fields_of(struct inode *inode, enum time_field field) {
    struct ext2_inode_large *large = &inode->large;
    switch (field) {
    case TIME_ACCESSED:
        return (struct time_fields){&large->i_atime, if_present(inode, &large->i_atime_extra)};
    case TIME_MODIFIED:
        return (struct time_fields){&large->i_mtime, if_present(inode, &large->i_mtime_extra)};
    case TIME_CHANGED:
        return (struct time_fields){&large->i_ctime, if_present(inode, &large->i_ctime_extra)};
    default:
        return (struct time_fields){if_present(inode, &large->i_crtime),
                                    if_present(inode, &large->i_crtime_extra)};
    }
}

static struct file_time time_of(const struct inode *inode, enum time_field field) {
    struct time_fields fields = fields_of((struct inode *)inode, field);
    uint32_t extra = fields.extra ? *fields.extra : 0;
    int64_t seconds = fields.seconds ? (int32_t)*fields.seconds : 0;
    return (struct file_time){seconds + ((int64_t)(extra & EXT4_EPOCH_MASK) << 32),
                              (extra >> EXT4_EPOCH_BITS) % NANOS_PER_SECOND};
}

void inode_set_time(struct inode *inode, enum time_field field, struct timespec time) {
    struct time_fields fields = fields_of(inode, field);
    int64_t latest = INT32_MAX + (fields.extra ? (int64_t)EXT4_EPOCH_MASK << 32 : 0);
    int64_t seconds = time.tv_sec < INT32_MIN ? INT32_MIN : time.tv_sec;
    seconds = seconds > latest ? latest : seconds;
    if (fields.seconds) {
        *fields.seconds = (uint32_t)seconds;
    }
    if (fields.extra) {
        *fields.extra = (uint32_t)((seconds - (int32_t)seconds) >> 32) | (uint32_t)time.tv_nsec
                                                                             << EXT4_EPOCH_BITS;
    }
}

int inode_touch(struct inode *inode, unsigned times) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    for (unsigned field = TIME_ACCESSED; field <= TIME_BORN; field <<= 1) {
        if (times & field) {
            inode_set_time(inode, field, now);
        }
    }
    struct inode stored;
    int error = inode_load(inode->volume, inode->number, &stored);
    return error || memcmp(&stored.large, &inode->large, sizeof stored.large) == 0
               ? error
               : inode_store(inode);
}

void inode_set_owner(struct inode *inode, uid_t user, gid_t group) {
    if (user != (uid_t)-1) {
        inode->disk.i_uid = (uint16_t)user;
        ext2fs_set_i_uid_high(inode->disk, user >> 16);
    }
    if (group != (gid_t)-1) {
        inode->disk.i_gid = (uint16_t)group;
        ext2fs_set_i_gid_high(inode->disk, group >> 16);
    }
}

struct file_status inode_status(const struct inode *inode) {
    ext2_filsys fs = inode->volume->fs;
    struct file_status status = {
        .inode = inode->number,
        .size = inode_size(inode),
        .blocks = ext2fs_get_stat_i_blocks(fs, (struct ext2_inode *)&inode->disk),
        .mode = inode->disk.i_mode,
        .links = inode->disk.i_links_count,
        .uid = stored_shown_id(inode_uid(inode->disk), false),
        .gid = stored_shown_id(inode_gid(inode->disk), true),
        .block_size = fs->blocksize,
        .device_minor = made_up_device_minor(inode->volume->mount),
        .accessed = time_of(inode, TIME_ACCESSED),
        .modified = time_of(inode, TIME_MODIFIED),
        .changed = time_of(inode, TIME_CHANGED),
        .born = time_of(inode, TIME_BORN),
    };
    status.has_birth_time = status.born.seconds != 0;
    return status;
}

int inode_permit(const struct inode *inode, int access) {
    return stored_permit(inode->disk.i_mode, access);
}

/* Its blocks are mapped the ext2 way even beside extents, since such a map only ever gains. */
static errcode_t write_plain_inode(ext2_filsys fs, ext2_ino_t number, mode_t mode) {
    struct ext2_inode fresh = {.i_mode = (uint16_t)mode, .i_links_count = 1};
    errcode_t code = ext2fs_write_new_inode(fs, number, &fresh);
    if (!code) {
        ext2fs_inode_alloc_stats2(fs, number, +1, false);
    }
    return code;
}

int inode_create(const struct inode *parent, mode_t mode, const char *target, struct inode *inode) {
    struct volume *volume = parent->volume;
    ext2_filsys fs = volume->fs;
    bool takes_a_block = S_ISDIR(mode) || (target && strlen(target) >= sizeof inode->disk.i_block);
    int error = takes_a_block ? volume_check_room(volume) : 0;
    ext2_ino_t number = 0;
    if (!error) {
        error = volume_error(volume, ext2fs_new_inode(fs, volume->latest_inode, 0, NULL, &number));
    }
    if (error) {
        return error;
    }
    volume->latest_inode = number;
    if (open_inode_find(volume, number)) {
        return volume_damaged(volume, "an inode in use is marked as free");
    }
    if (S_ISDIR(mode)) {
        error = volume_error(volume, ext2fs_mkdir(fs, parent->number, number, NULL));
    } else if (target) {
        error = volume_error(volume, ext2fs_symlink(fs, parent->number, number, NULL, target));
    } else {
        error = volume_error(volume, write_plain_inode(fs, number, mode));
    }
    error = error ? error : inode_load(volume, number, inode);
    if (error) {
        return error;
    }
    bool inherits = parent->disk.i_mode & S_ISGID;
    inode->disk.i_mode = (uint16_t)(mode | (inherits && S_ISDIR(mode) ? S_ISGID : 0));
    inode_set_owner(inode, stored_usual_owner().uid,
                    inherits ? inode_gid(parent->disk) : stored_usual_owner().gid);
    return inode_touch(inode, TIME_ACCESSED | TIMES_OF_A_WRITE | TIME_BORN);
}

int inode_release(struct inode *inode) {
    struct volume *volume = inode->volume;
    struct open_inode *open = open_inode_find(volume, inode->number);
    if (inode->disk.i_links_count > 0 || (open && open->handles > 0) ||
        !(volume->fs->flags & EXT2_FLAG_RW) || volume_check_changeable(volume)) {
        return 0;
    }
    if (open) {
        mappings_discard(open); /* A mapping that remains keeps its memory, and needs no more. */
    }
    if (S_ISDIR(inode->disk.i_mode)) {
        entries_forget(inode);
        index_forget(inode);
    }
    int error = ext2fs_inode_has_valid_blocks2(volume->fs, &inode->disk)
                    ? blocks_release(inode, 0, UINT64_MAX)
                    : 0;
    if (!error && ext2fs_file_acl_block(volume->fs, &inode->disk)) {
        error =
            volume_error(volume, ext2fs_free_ext_attr(volume->fs, inode->number, &inode->large));
    }
    inode->disk.i_dtime = (uint32_t)time(NULL);
    error = error ? error : inode_store(inode);
    if (!error) {
        ext2fs_inode_alloc_stats2(volume->fs, inode->number, -1, S_ISDIR(inode->disk.i_mode));
        own_watches_end((struct watched_file){volume->mount, inode->number});
    }
    return error;
}
