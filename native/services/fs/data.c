/* Requests about an open file's contents. */
#include "services/fs/fs.h"

#include "handlers.h"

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

long handle_fs_truncate(struct call *call, struct fs_truncate_arguments guest) {
    (void)call;
    struct handle *handle = find_writable_file(guest.handle);
    return handle ? handle->mount->backend->truncate(handle, guest.size) : -EINVAL;
}

long handle_fs_allocate(struct call *call, struct fs_allocate_arguments guest) {
    (void)call;
    struct handle *handle = find_writable_file(guest.handle);
    return handle
               ? handle->mount->backend->allocate(handle, (int)guest.mode, guest.offset, guest.size)
               : -EBADF;
}

long handle_fs_sync(struct call *call, struct fs_sync_arguments guest) {
    const struct handle *handle = handle_find(guest.handle);
    if (!handle) {
        return -EBADF;
    }
    bool has_a_disk = handle->mount->writable && handle->mount->spec->type != MOUNT_TMPFS;
    return has_a_disk ? workers_sync(call, handle) : 0;
}
