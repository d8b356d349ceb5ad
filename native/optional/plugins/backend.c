/*
 * The backend's lookups and open files. A handle's subject is its entry in files.c, and a
 * directory's list_position is the node of its "..".
 */
#include "optional/plugins/plugin.h"

#include "fs/stored_files.h"
#include "lib/confine/descriptors.h"

#include <dirent.h>
#include <linux/magic.h>
#include <string.h>
#include <unistd.h>

enum {
    OWN_ENTRIES = 2, /* "." and "..", which come before the plugin's positions */
    SMALLEST_RECORD = 24,
};

static int plugin_stat(const struct place *place, struct file_status *status) {
    return names_walk(place, place->length, status);
}

static long plugin_read_link(const struct place *place, char *target, size_t size) {
    struct plugin *plugin = place->mount->plugin;
    struct file_status status;
    int error = plugin_stat(place, &status);
    if (error || !S_ISLNK(status.mode)) {
        return error ? error : -EINVAL;
    }
    long length = channel_read(plugin, status.inode, plugin->in_plugin, PATH_MAX - 1, 0);
    if (length <= 0) {
        return length;
    }
    size = strnlen(plugin->in_plugin, (size_t)length < size ? (size_t)length : size);
    memcpy(target, plugin->in_plugin, size);
    return (long)size;
}

static int plugin_access(const struct place *place, int mode) {
    return mode & ~(R_OK | W_OK | X_OK) ? -EINVAL : stored_permit(place->status.mode, mode);
}

static int plugin_stat_filesystem(const struct place *place, struct statfs *status) {
    struct liteshield_space space;
    int error = channel_measure(place->mount->plugin, &space);
    if (!error) {
        *status = (struct statfs){
            .f_type = FUSE_SUPER_MAGIC, /* Programs then expect no more than of FUSE. */
            .f_bsize = STORED_BLOCK_SIZE,
            .f_frsize = STORED_BLOCK_SIZE,
            .f_blocks = space.bytes / STORED_BLOCK_SIZE,
            .f_bfree = space.free_bytes / STORED_BLOCK_SIZE,
            .f_bavail = space.free_bytes / STORED_BLOCK_SIZE,
            .f_files = space.nodes,
            .f_ffree = space.free_nodes,
            .f_namelen = NAME_MAX,
            .f_flags = stored_mount_flags(place->mount),
        };
    }
    return error;
}

static int resize(struct plugin_file *file, uint64_t size) {
    struct liteshield_request request = {.operation = LITESHIELD_CHANGE,
                                         .flags = LITESHIELD_SIZE,
                                         .node = file->node,
                                         .status.size = size};
    int error = channel_order(file->plugin, &request);
    return error ? error : mappings_refresh(file, 0, 0);
}

/* The parent may have been removed, or be closed to the caller. */
static void find_parent(const struct place *place, struct handle *handle) {
    struct file_status parent = place->status;
    int error = 0;
    if (place->length > place->mount_length) {
        error = names_walk(place, (size_t)(strrchr(place->path, '/') - place->path), &parent);
    }
    handle->list_position = (int64_t)(error ? place->status.inode : parent.inode);
}

static int open_existing(const struct place *place, int flags, struct plugin_file *file,
                         struct handle *handle) {
    if (flags & O_PATH) {
        return 0;
    }
    bool changes = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
    int access = ((flags & O_ACCMODE) != O_WRONLY ? R_OK : 0) | (changes ? W_OK : 0);
    int error = stored_permit(place->status.mode, access);
    if (error) {
        return error;
    }
    if (S_ISDIR(place->status.mode)) {
        find_parent(place, handle);
    }
    mappings_drop_if_unused(file);
    return flags & O_TRUNC ? resize(file, 0) : 0;
}

static int plugin_open(const struct place *place, int flags, mode_t mode, struct handle *handle) {
    bool is_temporary = (flags & O_TMPFILE) == O_TMPFILE;
    bool creates = is_temporary || !place->found;
    if ((flags & O_CREAT && flags & O_DIRECTORY) || (is_temporary && !stored_can_write(flags))) {
        return -EINVAL;
    }
    liteshield_node node = place->status.inode;
    int error = creates ? names_make(place, S_IFREG | mode, NULL, &node) : 0;
    struct plugin_file *file = error ? NULL : files_add(place->mount->plugin, node);
    if (!file) {
        return error ? error : -ENFILE;
    }
    file->may_be_unlinked |= is_temporary;
    file->may_be_linked |= is_temporary && !(flags & O_EXCL);
    error = creates ? 0 : open_existing(place, flags, file, handle);
    if (!error) {
        files_attach(file, handle);
        handle->flags = flags;
    }
    return error;
}

static void plugin_close(struct handle *handle) {
    close_if_open(&handle->fd);
    files_release(files_of(handle));
}

static int plugin_list(struct handle *handle, int64_t position, struct listing *listing) {
    const struct plugin_file *file = files_of(handle);
    struct file_status status;
    int error = channel_stat(file->plugin, file->node, &status);
    if (error || status.links == 0) {
        return error ? error : -ENOENT;
    }
    if ((position < 1 && !listing_add(listing, ".", file->node, DT_DIR, 1)) ||
        (position < 2 && !listing_add(listing, "..", (uint64_t)handle->list_position, DT_DIR, 2))) {
        return 0;
    }
    uint64_t next = position < OWN_ENTRIES ? 0 : (uint64_t)position - OWN_ENTRIES;
    long count;
    do {
        size_t room = listing->capacity - listing->used;
        count = channel_list(file->plugin, file->node, next, room / SMALLEST_RECORD + 1);
        for (long i = 0; i < count && !listing->overflowed; i++) {
            struct liteshield_entry entry = channel_take_entry(file->plugin, (size_t)i, next);
            next = entry.next;
            listing_add(listing, entry.name, entry.node, IFTODT(entry.mode),
                        (int64_t)next + OWN_ENTRIES);
        }
    } while (count > 0 && listing->used == 0 && !listing->overflowed);
    return count < 0 ? (int)count : 0;
}

static long plugin_read(struct handle *handle, void *bytes, size_t size, int64_t offset) {
    const struct plugin_file *file = files_of(handle);
    if (!stored_can_read(handle->flags) || offset < 0 || (int64_t)size > INT64_MAX - offset) {
        return stored_can_read(handle->flags) ? -EINVAL : -EBADF;
    }
    if (!file->stand_in.may_hold_stores) {
        return channel_read(file->plugin, file->node, bytes, size, (uint64_t)offset);
    }
    ssize_t count = pread(file->stand_in.memory_fd, bytes, size, offset);
    return count < 0 ? -errno : count;
}

static long size_of(const struct plugin_file *file) {
    struct file_status status;
    int error = channel_stat(file->plugin, file->node, &status);
    return error ? error : (long)status.size;
}

static int plugin_sync(const struct handle *handle, bool whole_mount) {
    struct plugin_file *file = files_of(handle);
    struct liteshield_request request = {.operation = LITESHIELD_SYNC,
                                         .node = whole_mount ? 0 : file->node};
    claim_plugin(file->plugin);
    int error = whole_mount ? mappings_write_back_all(file->plugin) : mappings_write_back(file);
    return error ? error : channel_order(file->plugin, &request);
}

static long plugin_write(struct handle *handle, const void *bytes, size_t size, int64_t offset) {
    const struct plugin_file *file = files_of(handle);
    if (!stored_can_write(handle->flags) || offset < 0) {
        return offset < 0 ? -EINVAL : -EBADF;
    }
    offset = handle->flags & O_APPEND ? size_of(file) : offset;
    if (offset < 0 || (int64_t)size > INT64_MAX - offset) {
        return offset < 0 ? offset : -EINVAL;
    }
    long count = size ? channel_write(file->plugin, file->node, bytes, size, (uint64_t)offset) : 0;
    int fd = file->stand_in.memory_fd;
    if (count > 0 && fd >= 0 && pwrite(fd, bytes, (size_t)count, offset) != count) {
        return -ENOMEM;
    }
    int error = count > 0 && handle->flags & O_DSYNC ? plugin_sync(handle, false) : 0;
    return error ? error : count;
}

/* As on any file system that does not know its holes, a file is all data. */
static long plugin_seek_data(struct handle *handle, int64_t offset, int whence) {
    long size = size_of(files_of(handle));
    if (size < 0 || offset < 0 || offset >= size) {
        return size < 0 ? size : -ENXIO;
    }
    return whence == SEEK_DATA ? offset : size;
}

static int plugin_truncate(struct handle *handle, int64_t size) {
    return size < 0 || !stored_can_write(handle->flags) ? -EINVAL
                                                        : resize(files_of(handle), (uint64_t)size);
}

static int plugin_allocate(struct handle *handle, int mode, int64_t offset, int64_t size) {
    struct plugin_file *file = files_of(handle);
    if (offset < 0 || size <= 0 || !stored_can_write(handle->flags)) {
        return offset < 0 || size <= 0 ? -EINVAL : -EBADF;
    }
    bool only_reserves = !(mode & ~FALLOC_FL_KEEP_SIZE);
    if (!only_reserves && mode != (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE)) {
        return -EOPNOTSUPP;
    }
    struct liteshield_request request = {.operation = LITESHIELD_ALLOCATE,
                                         .flags = (uint32_t)mode,
                                         .node = file->node,
                                         .offset = (uint64_t)offset,
                                         .size = (uint64_t)size};
    int error = size > INT64_MAX - offset ? -EFBIG : channel_order(file->plugin, &request);
    uint64_t changed_end = only_reserves ? 0 : request.offset + request.size;
    return error ? error : mappings_refresh(file, request.offset, changed_end);
}

static int plugin_lend(struct handle *handle) {
    return stand_in_lend(&files_of(handle)->stand_in, stored_can_write(handle->flags));
}

const struct backend plugin_backend = {
    .stat = plugin_stat,
    .read_link = plugin_read_link,
    .access = plugin_access,
    .stat_filesystem = plugin_stat_filesystem,
    .open = plugin_open,
    .close = plugin_close,
    .list = plugin_list,
    .read = plugin_read,
    .seek_data = plugin_seek_data,
    .lend = plugin_lend,
    .write = plugin_write,
    .set_append = stored_set_append,
    .truncate = plugin_truncate,
    .allocate = plugin_allocate,
    .sync = plugin_sync,
    .make_directory = plugin_make_directory,
    .make_node = plugin_make_node,
    .make_symlink = plugin_make_symlink,
    .link = plugin_link,
    .remove = plugin_remove,
    .rename = plugin_rename,
    .change_mode = plugin_change_mode,
    .change_owner = plugin_change_owner,
    .set_times = plugin_set_times,
    .get_attribute = plugin_get_attribute,
    .list_attributes = plugin_list_attributes,
    .set_attribute = plugin_set_attribute,
    .remove_attribute = plugin_remove_attribute,
};
