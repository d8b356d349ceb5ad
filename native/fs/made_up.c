/*
 * The backend for a mount that is one empty, read-only directory or one link, and that no file of
 * the host stands behind.
 */
#include "fs/backend.h"
#include "fs/owners.h"
#include "fs/staging.h"

#include <dirent.h>
#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    DEVICE_MINOR = 0xeffff, /* just below those of stored_files.h */
    BLOCK_SIZE = 4096,
};

static uint64_t inode_of(const struct mount *mount) {
    return 2 + mount->number;
}

static int check_root(const struct place *place) {
    if (place->length == place->mount_length) {
        return 0;
    }
    return place->mount->link_target ? -ELOOP : -ENOENT;
}

static int made_up_stat(const struct place *place, struct file_status *status) {
    const char *target = place->mount->link_target;
    struct file_time start = {.seconds = staging_start_time()};
    int error = check_root(place);
    if (!error) {
        *status = (struct file_status){
            .inode = inode_of(place->mount),
            .size = target ? strlen(target) : 0,
            .mode = target ? S_IFLNK | 0777 : S_IFDIR | 0755,
            .links = target ? 1 : 2,
            .uid = own_uid,
            .gid = own_gid,
            .block_size = BLOCK_SIZE,
            .device_minor = DEVICE_MINOR,
            .accessed = start,
            .modified = start,
            .changed = start,
        };
    }
    return error;
}

static long made_up_read_link(const struct place *place, char *target, size_t size) {
    const char *text = place->mount->link_target;
    int error = check_root(place);
    if (error || !text) {
        return error ? error : -EINVAL;
    }
    return read_text((struct span){(char *)text, strlen(text)}, target, size, 0);
}

static int made_up_access(const struct place *place, int mode) {
    return mode & W_OK ? -EROFS : check_root(place);
}

static int made_up_stat_filesystem(const struct place *place, struct statfs *status) {
    (void)place;
    *status = (struct statfs){.f_type = TMPFS_MAGIC,
                              .f_bsize = BLOCK_SIZE,
                              .f_frsize = BLOCK_SIZE,
                              .f_namelen = NAME_MAX,
                              .f_flags = STATFS_FLAGS_OF_ALL_MOUNTS | ST_RDONLY};
    return 0;
}

static int made_up_open(const struct place *place, int flags, mode_t mode, struct handle *handle) {
    (void)mode;
    handle->flags = flags;
    return check_root(place);
}

static void made_up_close(struct handle *handle) {
    (void)handle;
}

static int made_up_list(struct handle *handle, int64_t position, struct listing *listing) {
    for (; position < 2; position++) {
        if (!listing_add(listing, position ? ".." : ".", inode_of(handle->mount), DT_DIR,
                         position + 1)) {
            break;
        }
    }
    return 0;
}

const struct backend made_up_backend = {
    .stat = made_up_stat,
    .read_link = made_up_read_link,
    .access = made_up_access,
    .stat_filesystem = made_up_stat_filesystem,
    .open = made_up_open,
    .close = made_up_close,
    .list = made_up_list,
    .tells_own_events = true, /* It never has any. */
};
