#include "fs/streams.h"

#include "fs/handles.h"
#include "handlers.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    REOPENING_FLAGS = O_ACCMODE | O_TRUNC | O_APPEND | O_SYNC | O_PATH,
};

/* Fs's own knowledge, since the guest can change what the launcher has told it. */
static struct stream {
    bool is_open;
    bool is_regular;
    int fd;
    int flags;
} streams[MAX_CALLER_STREAMS];

static int stream_count;

static int placeholder = -1;

static struct backend backend;
static const struct plan_mount spec = {
    .type = MOUNT_HOST, .path = "", .writable = true, .origin = "a standard stream"};
static const struct mount mount = {.backend = &backend,
                                   .spec = &spec,
                                   .writable = true,
                                   .nameless = true,
                                   .fixes_attributes = true};

void streams_close(uint32_t closed) {
    for (int stream = 0; stream < stream_count; stream++) {
        if (closed >> stream & 1 && streams[stream].is_open) {
            streams[stream].is_open = false;
            close(streams[stream].fd);
        }
    }
}

long handle_fs_place_streams(struct call *call, struct fs_place_streams_arguments guest) {
    if (!call->has_doorbell) {
        return -EAGAIN;
    }
    streams_close((uint32_t)guest.closed);
    call->streams_to_give = (uint8_t)guest.given;
    call->streams_to_take = (uint8_t)guest.taken;
    return 0;
}

void streams_place(const struct call *call, int listener, uint64_t notification) {
    for (int stream = 0; stream < stream_count; stream++) {
        bool gives = call->streams_to_give >> stream & 1 && streams[stream].is_open;
        struct seccomp_notif_addfd replacement = {
            .id = notification,
            .flags = SECCOMP_ADDFD_FLAG_SETFD,
            .srcfd = (uint32_t)(gives ? streams[stream].fd : placeholder),
            .newfd = (uint32_t)guest_descriptor_of_stream((unsigned)stream),
        };
        if (gives || call->streams_to_take >> stream & 1) {
            /* This fails only if the caller has been killed. */
            ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &replacement);
        }
    }
}

/* A stream that appends must stay one, and another description could write anywhere. */
static bool is_within_rights(const struct stream *stream, int flags) {
    int has = stream->flags & O_ACCMODE;
    if (!stream->is_open || !stream->is_regular || stream->flags & (O_APPEND | O_PATH)) {
        return false;
    }
    if (flags & O_PATH || has == O_RDWR) {
        return true;
    }
    return (flags & O_ACCMODE) == has && !(flags & O_TRUNC && has == O_RDONLY);
}

static int open_stream(int stream, int flags, struct handle *handle) {
    if (!is_within_rights(&streams[stream], flags)) {
        return -EACCES;
    }
    int fd = host_reopen(streams[stream].fd, flags & REOPENING_FLAGS);
    if (fd < 0) {
        return fd;
    }
    handle->fd = fd;
    handle->flags = flags & REOPENING_FLAGS & ~O_TRUNC;
    handle->variant = stream;
    return 0;
}

long handle_fs_reopen_stream(struct call *call, struct fs_reopen_stream_arguments guest) {
    (void)call;
    struct handle *handle = handle_vacate(guest.handle);
    if (!handle || guest.stream < 0 || guest.stream >= stream_count || guest.flags & O_PATH) {
        return -EINVAL;
    }
    int error = open_stream((int)guest.stream, (int)guest.flags, handle);
    if (error) {
        return error;
    }
    struct place place = {.mount = &mount};
    place.length = (size_t)sprintf(place.path, "/stream:%d", (int)guest.stream);
    handle->reply = (struct opened){.kind = OPENED_FILE};
    handle_attach(handle, &place);
    return 0;
}

/* This is for a handle's own link in /proc, since the mount has no names. */
static int open_again(const struct place *place, int flags, mode_t mode, struct handle *handle) {
    (void)mode;
    return place->start ? open_stream(place->start->variant, flags, handle) : -ENOENT;
}

/* A sandbox with no writable mount has no pwrite64, and none of the calls that change a size. */

static long write_at(struct handle *handle, const void *bytes, size_t size, int64_t offset) {
    if (plan_has_writable_mount(plan)) {
        return host_backend.write(handle, bytes, size, offset);
    }
    long count = lseek(handle->fd, offset, SEEK_SET) < 0 ? -1 : write(handle->fd, bytes, size);
    return count < 0 ? -errno : count;
}

static int truncate_file(struct handle *handle, int64_t size) {
    return plan_has_writable_mount(plan) ? host_backend.truncate(handle, size) : -EPERM;
}

static int allocate(struct handle *handle, int mode, int64_t offset, int64_t size) {
    return plan_has_writable_mount(plan) ? host_backend.allocate(handle, mode, offset, size)
                                         : -EOPNOTSUPP;
}

/* The stream gives no right to flush the rest of its file system. */
static int sync_file(const struct handle *handle, bool whole_mount) {
    (void)whole_mount;
    return plan_has_writable_mount(plan) ? host_backend.sync(handle, false) : -EINVAL;
}

void streams_prepare(void) {
    stream_count = plan_stream_count(plan);
    for (int stream = 0; stream < stream_count; stream++) {
        int fd = plan_stream_descriptor(plan, stream);
        struct stat status;
        must(fstat(fd, &status), "look at a standard stream");
        streams[stream] = (struct stream){.is_open = true,
                                          .fd = fd,
                                          .is_regular = S_ISREG(status.st_mode),
                                          .flags = fcntl(fd, F_GETFL)};
        if (fd != STDERR_FILENO && S_ISCHR(status.st_mode)) {
            streams_close(1U << stream); /* Fs has no use for the caller's terminal. */
        }
    }
    placeholder = make_placeholder();
    backend = (struct backend){
        .stat = host_backend.stat,
        .read_link = host_backend.read_link,
        .access = host_backend.access,
        .stat_filesystem = host_backend.stat_filesystem,
        .open = open_again,
        .close = host_backend.close,
        .read = host_backend.read,
        .seek_data = host_backend.seek_data,
        .write = write_at,
        .set_append = host_backend.set_append,
        .truncate = truncate_file,
        .allocate = allocate,
        .sync = sync_file,
    };
}
