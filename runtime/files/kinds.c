/* From a description to the code for its kind. */
#include "files/transfer.h"
#include "proc/texts.h"
#include "proc/traffic.h"

#include "files/ownership.h"
#include "files/regular.h"
#include "files/stream.h"
#include "terminals/terminals.h"
#include "tree/host/opening.h"
#include "tree/private/status.h"

#include <poll.h>
#include <unistd.h>

enum {
    /* The anonymous devices of Linux's own pipes, sockets and event descriptors, by convention. */
    SOCKET_DEVICE = 8,
    PIPE_DEVICE = 13,
    ANONYMOUS_DEVICE = 14,
};

static const struct file_operations no_operations;

static const struct file_operations *const operations[KIND_COUNT] = {
    [KIND_NONE] = &no_operations,         [KIND_FIFO] = &fifo_operations,
    [KIND_TIMER] = &timer_operations,     [KIND_SIGNALS] = &signal_operations,
    [KIND_FILE] = &regular_operations,    [KIND_DIRECTORY] = &no_operations,
    [KIND_PATH] = &no_operations,         [KIND_DEVICE] = &device_operations,
    [KIND_STREAM] = &stream_operations,   [KIND_PIPE] = &pipe_operations,
    [KIND_SOCKET] = &socket_operations,   [KIND_EVENTFD] = &eventfd_operations,
    [KIND_EPOLL] = &epoll_operations,     [KIND_TERMINAL] = &terminal_operations,
    [KIND_WATCHER] = &watcher_operations, [KIND_PROCESS] = &process_operations,
    [KIND_QUEUE] = &queue_operations,
};

static bool lacks_offset(const struct description *description, const struct transfer *transfer) {
    return transfer->offset != AT_CURRENT_OFFSET &&
           (description->kind > KIND_STREAM || description->kind == KIND_FIFO);
}

long file_read(struct description *description, struct transfer *transfer) {
    if (lacks_offset(description, transfer)) {
        return -ESPIPE;
    }
    if (!is_readable(description)) {
        return -EBADF;
    }
    if (!operations[description->kind]->read) {
        return description->kind == KIND_DIRECTORY ? -EISDIR : -EINVAL;
    }
    long result = operations[description->kind]->read(description, transfer);
    /* Counters that changed as they were read could not be read in pieces. */
    return transfer->envelope || is_proc_text(description) ? result : traffic_count_read(result);
}

long file_write(struct description *description, struct transfer *transfer) {
    if (lacks_offset(description, transfer)) {
        return -ESPIPE;
    }
    if (!is_writable(description)) {
        return -EBADF;
    }
    if (!operations[description->kind]->write) {
        return -EINVAL;
    }
    long result = operations[description->kind]->write(description, transfer);
    return transfer->envelope ? result : traffic_count_write(result);
}

uint32_t file_poll(struct description *description, uint32_t wanted) {
    const struct file_operations *kind = operations[description->kind];
    uint32_t events = kind->poll ? kind->poll(description, wanted) : POLLIN | POLLOUT;
    return events | (events & POLLIN ? POLLRDNORM : 0) | (events & POLLOUT ? POLLWRNORM : 0);
}

long file_status(struct description *description, struct file_status *status) {
    if (is_in_tree(description)) {
        return description->node ? private_status(description, status)
                                 : host_status(description, status);
    }
    if (is_terminal(description)) {
        *status = terminal_describe(description);
        return 0;
    }
    if (description->kind == KIND_STREAM) {
        long result = stream_status(description, status);
        ownership_describe(description, status);
        return result;
    }
    *status = (struct file_status){
        .inode = end_inode(description->endpoint),
        .mode = 0600,
        .links = 1,
        .uid = shared->boot.uid,
        .gid = shared->boot.gid,
        .block_size = PAGE_BYTES,
        .device_minor = ANONYMOUS_DEVICE,
    };
    if (description->kind == KIND_PIPE) {
        status->inode &= ~1ULL; /* Both ends are one file. */
        status->mode |= S_IFIFO;
        status->device_minor = PIPE_DEVICE;
        ownership_describe(description, status);
    } else if (description->kind == KIND_SOCKET) {
        status->mode = S_IFSOCK | 0777;
        status->device_minor = SOCKET_DEVICE;
        ownership_describe(description, status);
    }
    return 0;
}

long file_seek(struct description *description, int64_t offset, int whence) {
    switch (description->kind) {
    case KIND_FILE:
    case KIND_DIRECTORY:
        return regular_seek(description, offset, whence);
    case KIND_QUEUE:
        return whence <= SEEK_CUR ? regular_seek(description, offset, whence) : -EINVAL;
    case KIND_STREAM:
        return host(SYS_lseek, guest_descriptor_of_stream(description->device), offset, whence);
    case KIND_FIFO:
    case KIND_PIPE:
    case KIND_SOCKET:
    case KIND_TERMINAL:
        return -ESPIPE;
    default:
        return 0;
    }
}
