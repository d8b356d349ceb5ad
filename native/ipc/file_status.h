/* A file's attributes as they cross between processes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct file_time {
    int64_t seconds;
    int64_t nanos;
};

struct file_status {
    uint64_t inode;
    uint64_t size;
    uint64_t blocks;
    uint32_t mode;
    uint32_t links;
    uint32_t uid;
    uint32_t gid;
    uint32_t block_size;
    uint16_t has_birth_time;
    uint16_t is_foreign; /* The host lets an ordinary caller see only that somebody else owns it. */
    uint32_t device_major;
    uint32_t device_minor;
    uint32_t special_major;
    uint32_t special_minor;
    struct file_time accessed;
    struct file_time modified;
    struct file_time changed;
    struct file_time born;
};

struct file_identity {
    uint64_t device;
    uint64_t inode;
};

static inline struct file_identity file_identity_of(const struct file_status *status) {
    return (struct file_identity){(uint64_t)status->device_major << 32 | status->device_minor,
                                  status->inode};
}

static inline bool same_file(struct file_identity first, struct file_identity second) {
    return first.device == second.device && first.inode == second.inode;
}

static inline struct file_status file_status_from_statx(const struct statx *host) {
    return (struct file_status){
        .inode = host->stx_ino,
        .size = host->stx_size,
        .blocks = host->stx_blocks,
        .mode = host->stx_mode,
        .links = host->stx_nlink,
        .uid = host->stx_uid,
        .gid = host->stx_gid,
        .block_size = host->stx_blksize,
        .has_birth_time = (host->stx_mask & STATX_BTIME) != 0,
        .device_major = host->stx_dev_major,
        .device_minor = host->stx_dev_minor,
        .special_major = host->stx_rdev_major,
        .special_minor = host->stx_rdev_minor,
        .accessed = {host->stx_atime.tv_sec, host->stx_atime.tv_nsec},
        .modified = {host->stx_mtime.tv_sec, host->stx_mtime.tv_nsec},
        .changed = {host->stx_ctime.tv_sec, host->stx_ctime.tv_nsec},
        .born = {host->stx_btime.tv_sec, host->stx_btime.tv_nsec},
    };
}
