/* A read or a write in progress, and what each kind of file does with one. */
#pragma once

#include "files/descriptions.h"

enum {
    MAX_SEGMENTS = 1024,
    MAX_TRANSFER = 0x7ffff000,
    AT_CURRENT_OFFSET = -1,
};

/* In the layout of struct iovec. */
struct segment {
    guest_ptr address;
    size_t size;
};

struct transfer {
    const struct segment *next; /* the segments after the current one */
    struct segment current;
    size_t left;
    size_t done;
    int64_t offset;
    int flags;                 /* MSG_ flags */
    bool discards;             /* as TCP does under MSG_TRUNC */
    bool stops_here;           /* descriptors have arrived, so MSG_WAITALL waits no longer */
    bool has_read_lock;        /* the caller holds that of the end which it reads */
    struct envelope *envelope; /* NULL for plain reads and writes */
};

static inline struct transfer transfer_of(guest_ptr address, size_t size, int64_t offset) {
    size = smaller(size, MAX_TRANSFER);
    return (struct transfer){.current = {address, size}, .left = size, .offset = offset};
}

/* Copies the program's vector into `segments`, which must outlive the transfer. */
long transfer_of_vector(struct transfer *transfer, struct segment segments[MAX_SEGMENTS],
                        guest_ptr vector, size_t count);

/* The next unbroken part. Its size is 0 only when nothing is left. */
struct segment transfer_peek(struct transfer *transfer);
void transfer_advance(struct transfer *transfer, size_t size);

/* These move `size` bytes, no more than is left, or give -EFAULT and leave the transfer as it was.
 */
long transfer_store(struct transfer *transfer, const void *bytes, size_t size);
long transfer_load(struct transfer *transfer, void *bytes, size_t size);

/* These move as much of that as lies before a bad page, and return the count, or else -EFAULT. */
long transfer_store_some(struct transfer *transfer, const void *bytes, size_t size);
long transfer_load_some(struct transfer *transfer, void *bytes, size_t size);

/* The next part to write with one call. Small parts are gathered, which keeps them together. */
struct segment transfer_gather(struct transfer *transfer);

/* What a call returns that stopped for `reason`: the count, if it has moved anything. */
static inline long transfer_result(const struct transfer *transfer, long reason) {
    return transfer->done || reason >= 0 ? (long)transfer->done : reason;
}

struct file_operations {
    long (*read)(struct description *description, struct transfer *transfer);
    long (*write)(struct description *description, struct transfer *transfer);
    /* Returns the poll events that hold, and has the endpoint raised when a wanted one comes to. */
    uint32_t (*poll)(struct description *description, uint32_t wanted);
};

extern const struct file_operations regular_operations, device_operations, stream_operations,
    pipe_operations, fifo_operations, timer_operations, signal_operations, socket_operations,
    eventfd_operations, epoll_operations, terminal_operations, watcher_operations,
    process_operations, queue_operations;

/* These check the description's mode and kind first. */
long file_read(struct description *description, struct transfer *transfer);
long file_write(struct description *description, struct transfer *transfer);
long file_seek(struct description *description, int64_t offset, int whence);
uint32_t file_poll(struct description *description, uint32_t wanted);

long file_status(struct description *description, struct file_status *status);
