/* The backend's lookups and open files. A handle's subject is its inode's number. */
#include "optional/ext2/ext2.h"

#include "fs/owners.h"
#include "fs/tree.h"
#include "lib/confine/descriptors.h"
#include "lib/service/service.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    SECTOR_SIZE = 512
};

static int ext2_stat(const struct place *place, struct file_status *status) {
    HOLD_VOLUMES;
    struct inode inode;
    int error = directory_walk(place, place->length, &inode);
    if (!error) {
        *status = inode_status(&inode);
    }
    return error;
}

static long ext2_read_link(const struct place *place, char *target, size_t size) {
    HOLD_VOLUMES;
    struct inode inode;
    int error = directory_walk(place, place->length, &inode);
    if (error || !S_ISLNK(inode.disk.i_mode)) {
        return error ? error : -EINVAL;
    }
    size = inode_size(&inode) < size ? inode_size(&inode) : size;
    if (ext2fs_is_fast_symlink(&inode.disk)) {
        memcpy(target, inode.disk.i_block, size);
    } else {
        long count = contents_read(&inode, target, size, 0, false);
        error = count < 0 ? (int)count : 0;
    }
    return error ? error : (long)strnlen(target, size);
}

static int ext2_access(const struct place *place, int mode) {
    if (mode & ~(R_OK | W_OK | X_OK)) {
        return -EINVAL;
    }
    HOLD_VOLUMES;
    struct inode inode;
    int error = directory_walk(place, place->length, &inode);
    return error ? error : inode_permit(&inode, mode);
}

static int ext2_stat_filesystem(const struct place *place, struct statfs *status) {
    return volume_stat(place->mount->volume, status);
}

static int resize(struct inode *inode, uint64_t size) {
    const struct open_inode *open = open_inode_find(inode->volume, inode->number);
    int error = contents_resize(inode, size);
    return error || !open || open->stand_in.memory_fd < 0 ||
                   ftruncate(open->stand_in.memory_fd, (off_t)size) == 0
               ? error
               : -errno;
}

static int open_existing(const struct place *place, int flags, struct inode *inode) {
    bool changes = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
    int error = directory_walk(place, place->length, inode);
    if (error || flags & O_PATH) {
        return error;
    }
    error =
        inode_permit(inode, ((flags & O_ACCMODE) != O_WRONLY ? R_OK : 0) | (changes ? W_OK : 0));
    error = error || !changes ? error : volume_check_changeable(inode->volume);
    return error || !(flags & O_TRUNC) ? error : resize(inode, 0);
}

static int open_temporary(const struct place *place, int flags, mode_t mode, struct inode *inode) {
    struct inode parent;
    int error = stored_can_write(flags) ? volume_check_changeable(place->mount->volume) : -EINVAL;
    error = error ? error : directory_walk(place, place->length, &parent);
    error = error ? error : inode_permit(&parent, W_OK | X_OK);
    error = error ? error : inode_create(&parent, S_IFREG | mode, NULL, inode);
    if (error) {
        return error;
    }
    inode->disk.i_links_count = 0;
    return inode_store(inode);
}

static void announce_open(const struct place *place, int flags, const struct inode *inode,
                          struct open_inode *open) {
    open->is_directory = S_ISDIR(inode->disk.i_mode);
    if (inode->parent) {
        events_name_open(open, inode->parent, last_name_of(place));
    }
    if (!(flags & O_PATH)) {
        events_of_open(open, IN_OPEN);
    }
    if (flags & O_TRUNC && place->found) {
        events_of_open(open, IN_MODIFY);
    }
}

static int ext2_open(const struct place *place, int flags, mode_t mode, struct handle *handle) {
    bool is_temporary = (flags & O_TMPFILE) == O_TMPFILE;
    if (flags & O_CREAT && flags & O_DIRECTORY) {
        return -EINVAL;
    }
    HOLD_VOLUMES;
    struct inode inode;
    int error = 0;
    if (is_temporary) {
        error = open_temporary(place, flags, mode, &inode);
    } else if (place->found) {
        error = open_existing(place, flags, &inode);
    } else {
        error = names_create(place, S_IFREG | mode, NULL, &inode);
    }
    if (error) {
        return error;
    }
    struct open_inode *open = open_inode_add(&inode);
    if (!open) {
        inode_release(&inode);
        return -ENFILE;
    }
    open->handles++;
    open->may_be_linked |= is_temporary && !(flags & O_EXCL);
    handle->subject = inode.number;
    handle->flags = flags;
    announce_open(place, flags, &inode, open);
    return 0;
}

static struct open_inode *open_inode_of(const struct handle *handle) {
    return open_inode_find(handle->mount->volume, handle->subject);
}

static void ext2_close(struct handle *handle) {
    HOLD_VOLUMES;
    close_if_open(&handle->fd);
    struct open_inode *open = open_inode_of(handle);
    struct inode inode;
    if (!(handle->flags & O_PATH)) {
        bool only_reads = (handle->flags & O_ACCMODE) == O_RDONLY;
        events_of_open(open, only_reads ? IN_CLOSE_NOWRITE : IN_CLOSE_WRITE);
    }
    if (--open->handles > 0) {
        return;
    }
    if (inode_load(open->volume, open->number, &inode) == 0 && inode.disk.i_links_count == 0) {
        inode_release(&inode);
    } else {
        mappings_note_closed(open);
    }
    open_inode_drop_if_unused(open);
}

static int ext2_list(struct handle *handle, int64_t position, struct listing *listing) {
    HOLD_VOLUMES;
    struct inode inode;
    int error = inode_load(handle->mount->volume, handle->subject, &inode);
    return error ? error : directory_list(&inode, (uint64_t)position, listing);
}

/* An open regular file. */
struct file {
    struct open_inode *open;
    struct inode inode;
};

static int load_file(const struct handle *handle, struct file *file) {
    file->open = open_inode_of(handle);
    int error = file->open ? inode_load(file->open->volume, handle->subject, &file->inode) : -EBADF;
    return error || S_ISREG(file->inode.disk.i_mode) ? error : -EBADF;
}

static int load_writable_file(const struct handle *handle, struct file *file) {
    int error =
        stored_can_write(handle->flags) ? volume_check_changeable(handle->mount->volume) : -EBADF;
    error = error ? error : load_file(handle, file);
    if (!error && own_uid != 0 && plan->identities.count == 0) {
        uint16_t *mode = &file->inode.disk.i_mode;
        *mode &= ~(S_ISUID | (*mode & S_IXGRP ? S_ISGID : 0));
    }
    return error;
}

static int check_range(const struct handle *handle, size_t size, int64_t offset) {
    bool is_misaligned = handle->flags & O_DIRECT && (size | (uint64_t)offset) % SECTOR_SIZE;
    return offset < 0 || is_misaligned ? -EINVAL : 0;
}

static long ext2_read(struct handle *handle, void *bytes, size_t size, int64_t offset) {
    HOLD_VOLUMES;
    struct file file;
    int error = stored_can_read(handle->flags) ? load_file(handle, &file) : -EBADF;
    if (error || (uint64_t)offset >= inode_size(&file.inode)) {
        return error || offset >= 0 ? error : -EINVAL;
    }
    events_of_open(file.open, IN_ACCESS);
    error = check_range(handle, size, offset);
    if (error || file.open->stand_in.memory_fd < 0) {
        return error ? error
                     : contents_read(&file.inode, bytes, size, (uint64_t)offset,
                                     handle->flags & O_DIRECT);
    }
    ssize_t count = pread(file.open->stand_in.memory_fd, bytes, size, offset);
    return count < 0 ? -errno : count;
}

static long write_file(const struct handle *handle, const void *bytes, size_t size,
                       int64_t offset) {
    HOLD_VOLUMES;
    struct file file;
    int error = offset < 0 ? -EINVAL : load_writable_file(handle, &file);
    if (error) {
        return error;
    }
    offset = handle->flags & O_APPEND ? (int64_t)inode_size(&file.inode) : offset;
    error = check_range(handle, size, offset);
    long count = error ? error
                       : contents_write(&file.inode, bytes, size, (uint64_t)offset,
                                        handle->flags & O_DIRECT);
    if (count > 0 && file.open->stand_in.memory_fd >= 0 &&
        pwrite(file.open->stand_in.memory_fd, bytes, (size_t)count, offset) != count) {
        return -ENOMEM;
    }
    if (count > 0) {
        events_of_open(file.open, IN_MODIFY);
    }
    return count;
}

static int ext2_sync(const struct handle *handle, bool whole_mount) {
    return volume_sync(handle->mount->volume, whole_mount ? 0 : handle->subject);
}

static long ext2_write(struct handle *handle, const void *bytes, size_t size, int64_t offset) {
    long count = write_file(handle, bytes, size, offset);
    int error = count > 0 && handle->flags & O_DSYNC ? ext2_sync(handle, false) : 0;
    return error ? error : count;
}

static long ext2_seek_data(struct handle *handle, int64_t offset, int whence) {
    HOLD_VOLUMES;
    struct file file;
    int error = mappings_store(open_inode_of(handle));
    error = error ? error : load_file(handle, &file);
    return error ? error : contents_seek(&file.inode, (uint64_t)offset, whence == SEEK_DATA);
}

static int ext2_truncate(struct handle *handle, int64_t size) {
    HOLD_VOLUMES;
    struct file file;
    int error =
        size < 0 || !stored_can_write(handle->flags) ? -EINVAL : load_writable_file(handle, &file);
    error = error ? error : resize(&file.inode, (uint64_t)size);
    if (!error) {
        events_of_open(file.open, IN_MODIFY);
    }
    return error;
}

static int ext2_allocate(struct handle *handle, int mode, int64_t offset, int64_t size) {
    const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    if (offset < 0 || size <= 0) {
        return -EINVAL;
    }
    if (mode != 0 && mode != FALLOC_FL_KEEP_SIZE && mode != punch) {
        return -EOPNOTSUPP;
    }
    HOLD_VOLUMES;
    struct file file;
    int error = size > INT64_MAX - offset ? -EFBIG : load_writable_file(handle, &file);
    if (error) {
        return error;
    }
    events_of_open(file.open, IN_MODIFY); /* Even one that fails may have done a part. */
    uint64_t end = (uint64_t)(offset + size);
    error = mode == punch ? contents_punch(&file.inode, (uint64_t)offset, end)
                          : contents_reserve(&file.inode, (uint64_t)offset, end, mode != 0);
    int fd = file.open->stand_in.memory_fd;
    if (error || fd < 0) {
        return error;
    }
    int result = mode == punch ? fallocate(fd, punch, offset, size)
                               : ftruncate(fd, (off_t)inode_size(&file.inode));
    return result < 0 ? -errno : 0;
}

static int ext2_lend(struct handle *handle) {
    HOLD_VOLUMES;
    struct file file;
    int error = stored_can_read(handle->flags) ? load_file(handle, &file) : -EACCES;
    return error ? error : mappings_lend(file.open, stored_can_write(handle->flags));
}

const struct backend ext2_backend = {
    .tells_own_events = true,
    .stat = ext2_stat,
    .read_link = ext2_read_link,
    .access = ext2_access,
    .stat_filesystem = ext2_stat_filesystem,
    .open = ext2_open,
    .close = ext2_close,
    .list = ext2_list,
    .read = ext2_read,
    .seek_data = ext2_seek_data,
    .lend = ext2_lend,
    .write = ext2_write,
    .set_append = stored_set_append,
    .truncate = ext2_truncate,
    .allocate = ext2_allocate,
    .sync = ext2_sync,
    .make_directory = ext2_make_directory,
    .make_node = ext2_make_node,
    .make_symlink = ext2_make_symlink,
    .link = ext2_link,
    .remove = ext2_remove,
    .rename = ext2_rename,
    .change_mode = ext2_change_mode,
    .change_owner = ext2_change_owner,
    .set_times = ext2_set_times,
    .get_attribute = ext2_get_attribute,
    .list_attributes = ext2_list_attributes,
    .set_attribute = ext2_set_attribute,
    .remove_attribute = ext2_remove_attribute,
};
