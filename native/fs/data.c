/* Requests about an open file's contents. */
#include "fs/handles.h"
#include "fs/plugins.h"
#include "fs/resolve.h"
#include "fs/tree.h"
#include "fs/turns.h"
#include "fs/volumes.h"
#include "handlers.h"
#include "lib/service/service.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct handle *find_file(int64_t guest_handle) {
    struct handle *handle = handle_find(guest_handle);
    return handle && handle->reply.kind == OPENED_FILE ? handle : NULL;
}

static struct handle *find_writable_file(int64_t guest_handle) {
    struct handle *handle = find_file(guest_handle);
    return handle && handle->mount->writable ? handle : NULL;
}

static bool fits_buffer(int64_t guest_size) {
    return guest_size >= 0 && guest_size <= REQUEST_BUFFER_SIZE;
}

/* Volumes have a lock of their own. The other backends give the service's up by themselves. */
static const struct mount *if_volume(const struct handle *handle) {
    return is_volume(handle->mount) ? handle->mount : NULL;
}

long handle_fs_read(struct call *call, struct fs_read_arguments guest) {
    struct handle *handle = find_file(guest.handle);
    if (!handle || !fits_buffer(guest.size)) {
        return handle ? -EINVAL : -EBADF;
    }
    return handle->mount->backend->read(handle, call->guest_buffer, (size_t)guest.size,
                                        guest.offset);
}

long handle_fs_write(struct call *call, struct fs_write_arguments guest) {
    struct handle *handle = find_writable_file(guest.handle);
    if (!handle || !fits_buffer(guest.size)) {
        return handle ? -EINVAL : -EBADF;
    }
    WAIT_FOR(if_volume(handle));
    return handle->mount->backend->write(handle, call->guest_buffer, (size_t)guest.size,
                                         guest.offset);
}

long handle_fs_seek_data(struct call *call, struct fs_seek_data_arguments guest) {
    (void)call;
    struct handle *handle = find_file(guest.handle);
    if (!handle || !handle->mount->backend->seek_data ||
        (guest.whence != SEEK_DATA && guest.whence != SEEK_HOLE)) {
        return -EINVAL;
    }
    return handle->mount->backend->seek_data(handle, guest.offset, (int)guest.whence);
}

long handle_fs_set_append(struct call *call, struct fs_set_append_arguments guest) {
    (void)call;
    struct handle *handle = find_writable_file(guest.handle);
    return handle ? handle->mount->backend->set_append(handle, guest.append != 0) : 0;
}

/* Some file systems report a failed write only as a descriptor is closed. */
long handle_fs_flush(struct call *call, struct fs_flush_arguments guest) {
    (void)call;
    const struct handle *handle = find_writable_file(guest.handle);
    if (!handle || handle->mount->nameless || handle->mount->spec->type != MOUNT_HOST) {
        return 0;
    }
    WAIT_FOR(handle->mount);
    int copy = fcntl(handle->fd, F_DUPFD, 0);
    /* With no descriptor to spare, a sync finds the same errors. */
    return (copy < 0 ? fsync(handle->fd) : close(copy)) < 0 ? -errno : 0;
}

long handle_fs_truncate(struct call *call, struct fs_truncate_arguments guest) {
    (void)call;
    struct handle *handle = find_writable_file(guest.handle);
    if (!handle) {
        return -EINVAL;
    }
    WAIT_FOR(if_volume(handle));
    return handle->mount->backend->truncate(handle, guest.size);
}

long handle_fs_allocate(struct call *call, struct fs_allocate_arguments guest) {
    (void)call;
    struct handle *handle = find_writable_file(guest.handle);
    if (!handle) {
        return -EBADF;
    }
    WAIT_FOR(if_volume(handle));
    return handle->mount->backend->allocate(handle, (int)guest.mode, guest.offset, guest.size);
}

static bool has_a_disk(const struct mount *mount) {
    return mount->writable && mount->spec->type != MOUNT_TMPFS;
}

static long sync_file(int64_t guest_handle, bool whole_mount) {
    const struct handle *handle = handle_find(guest_handle);
    if (!handle || !has_a_disk(handle->mount)) {
        return handle ? 0 : -EBADF;
    }
    WAIT_FOR(if_volume(handle));
    return handle->mount->backend->sync(handle, whole_mount);
}

long handle_fs_sync(struct call *call, struct fs_sync_arguments guest) {
    (void)call;
    return sync_file(guest.handle, false);
}

long handle_fs_sync_mount(struct call *call, struct fs_sync_mount_arguments guest) {
    (void)call;
    return sync_file(guest.handle, true);
}

long handle_fs_sync_mappings(struct call *call, struct fs_sync_mappings_arguments guest) {
    static const struct mount all_volumes;
    (void)call;
    (void)guest;
    int error = plugins_sync_mappings();
    if (error || !plan_has_writable_volume(plan)) {
        return error;
    }
    WAIT_FOR(&all_volumes);
    return volumes_sync_mappings();
}

/* Gives the path of the next mount that sync has to flush, and returns the position after it. */
long handle_fs_next_disk(struct call *call, struct fs_next_disk_arguments guest) {
    for (uint64_t i = (uint64_t)guest.position; i < plan->mount_count; i++) {
        const struct mount *mount = tree_mount(i);
        if (mount->backend && (has_a_disk(mount) || mount->upper)) {
            *stpncpy(call->guest_buffer, plan->mounts[i].path, PATH_MAX) = '\0';
            return (long)i + 1;
        }
    }
    return 0;
}
