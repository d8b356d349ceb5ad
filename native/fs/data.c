/* Requests about an open file's contents. */
#include "fs/handles.h"
#include "fs/plugins.h"
#include "fs/resolve.h"
#include "fs/tree.h"
#include "fs/volumes.h"
#include "fs/workers.h"
#include "handlers.h"
#include "lib/service/service.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    QUICK_SIZE =
        1024 * 1024 /* Allocating or freeing less costs about as much as waking a worker. */
};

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

/* What may take long is written as a job, which can run here or on a worker. */

static long write_job(struct call *call, struct handle *handle) {
    struct fs_write_arguments guest;
    memcpy(&guest, call->guest.arguments, sizeof guest);
    return handle->mount->backend->write(handle, call->guest_buffer, (size_t)guest.size,
                                         guest.offset);
}

static long truncate_job(struct call *call, struct handle *handle) {
    struct fs_truncate_arguments guest;
    memcpy(&guest, call->guest.arguments, sizeof guest);
    return handle->mount->backend->truncate(handle, guest.size);
}

static long allocate_job(struct call *call, struct handle *handle) {
    struct fs_allocate_arguments guest;
    memcpy(&guest, call->guest.arguments, sizeof guest);
    return handle->mount->backend->allocate(handle, (int)guest.mode, guest.offset, guest.size);
}

static long sync_job(struct call *call, struct handle *handle) {
    (void)call;
    return handle->mount->backend->sync(handle, false);
}

static long sync_mount_job(struct call *call, struct handle *handle) {
    (void)call;
    return handle->mount->backend->sync(handle, true);
}

static bool is_large(struct call *call, int64_t guest_handle) {
    struct place place;
    return resolve(call, guest_handle, "", RESOLVE_NO_FOLLOW, &place) == 0 &&
           place.status.size > QUICK_SIZE;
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
    /* A volume is locked during a direct write, so a worker would only add its wake-up. */
    int slow_flags = is_volume(handle->mount) ? O_DSYNC : O_DSYNC | O_DIRECT;
    return handle->flags & slow_flags ? workers_run(call, handle, write_job)
                                      : write_job(call, handle);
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
    int copy = fcntl(handle->fd, F_DUPFD, 0);
    return copy < 0 || close(copy) < 0 ? -errno : 0;
}

long handle_fs_truncate(struct call *call, struct fs_truncate_arguments guest) {
    struct handle *handle = find_writable_file(guest.handle);
    if (!handle) {
        return -EINVAL;
    }
    return is_large(call, guest.handle) ? workers_run(call, handle, truncate_job)
                                        : truncate_job(call, handle);
}

long handle_fs_allocate(struct call *call, struct fs_allocate_arguments guest) {
    struct handle *handle = find_writable_file(guest.handle);
    if (!handle) {
        return -EBADF;
    }
    return guest.size > QUICK_SIZE ? workers_run(call, handle, allocate_job)
                                   : allocate_job(call, handle);
}

static bool has_a_disk(const struct mount *mount) {
    return mount->writable && mount->spec->type != MOUNT_TMPFS;
}

long handle_fs_sync(struct call *call, struct fs_sync_arguments guest) {
    const struct handle *handle = handle_find(guest.handle);
    if (!handle) {
        return -EBADF;
    }
    return has_a_disk(handle->mount) ? workers_run(call, handle, sync_job) : 0;
}

long handle_fs_sync_mount(struct call *call, struct fs_sync_mount_arguments guest) {
    const struct handle *handle = handle_find(guest.handle);
    if (!handle) {
        return -EBADF;
    }
    return has_a_disk(handle->mount) ? workers_run(call, handle, sync_mount_job) : 0;
}

static long sync_mappings_job(struct call *call, struct handle *handle) {
    (void)call;
    (void)handle;
    return volumes_sync_mappings();
}

long handle_fs_sync_mappings(struct call *call, struct fs_sync_mappings_arguments guest) {
    (void)guest;
    int error = plugins_sync_mappings();
    return !error && plan_has_writable_volume(plan)
               ? workers_run(call, &(struct handle){.fd = -1}, sync_mappings_job)
               : error;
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
