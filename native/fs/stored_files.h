/*
 * Rules for files that a volume or a plugin stores. The host's kernel never sees them, so what it
 * would decide is decided here. Their owners are kept as the guest sees them.
 */
#pragma once

#include "fs/backend.h"

#include <stdlib.h>

enum {
    STORED_BLOCK_SIZE = 4096
};

static inline bool is_stored(const struct mount *mount) {
    return mount->spec && mount_is_stored(mount->spec);
}

/* A device number that the host is unlikely to use. */
static inline uint32_t made_up_device_minor(const struct mount *mount) {
    if (mount->spec->type == MOUNT_DEV) {
        return DEVTMPFS_MINOR;
    }
    return 0xf0000 + mount->number;
}

static inline bool stored_can_read(int flags) {
    return (flags & O_ACCMODE) == O_RDONLY || (flags & O_ACCMODE) == O_RDWR;
}

static inline bool stored_can_write(int flags) {
    return (flags & O_ACCMODE) == O_WRONLY || (flags & O_ACCMODE) == O_RDWR;
}

struct identity stored_usual_owner(void);

/* An owner that the sandbox does not know is the workload, so the files can move between users. */
uint32_t stored_shown_id(uint32_t id, bool group);

/* The checks that the host makes for its own files. Where they apply, the workload owns all. */
int stored_permit(mode_t mode, int access);
int stored_permit_owner(uid_t user, gid_t group);

bool stored_is_valid_time(struct timespec time);
long stored_mount_flags(const struct mount *mount); /* for statfs */
int stored_set_append(struct handle *handle, bool append);

/* During set-up it has a directory at every path. A joined sandbox keeps it, and is refused. */
extern const struct backend unread_backend;
