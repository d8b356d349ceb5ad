#include "files/regular.h"

#include "files/hot_reads.h"
#include "files/porter.h"
#include "proc/texts.h"
#include "signals/signals.h"
#include "stubs.h"
#include "text.h"
#include "tree/host/kept.h"
#include "tree/host/recent.h"
#include "tree/mounts.h"
#include "tree/private/contents.h"

#include <signal.h>
#include <unistd.h>

enum {
    /* Getting a descriptor costs about as much as this many polled requests. */
    TRANSFERS_BEFORE_DIRECT = 16,
    /* A description may have been used by many processes, of which each writes only a line. */
    OWN_TRANSFERS_BEFORE_DIRECT = 3,
};

static uint64_t size_limit(void) {
    return current_process()->record->limits[RLIMIT_FSIZE].rlim_cur;
}

static long size_of(struct description *description) {
    struct file_status status;
    long result = file_status(description, &status);
    return result < 0 ? result : (long)status.size;
}

static long refuse_size(void) {
    signal_raise(SIGXFSZ);
    return -EFBIG;
}

static long check_new_size(struct description *description, uint64_t size) {
    return size > size_limit() && (int64_t)size > size_of(description) ? refuse_size() : 0;
}

long regular_room_for_write(uint64_t start, size_t size) {
    if (size == 0) {
        return 0;
    }
    return start < size_limit() ? (long)smaller(size, size_limit() - start) : refuse_size();
}

/* The kernel holds the process's own writes to its limit. This is for those that fs makes. */
static long room_for_write(struct description *description, int64_t offset, size_t size) {
    if (size_limit() == RLIM_INFINITY || size == 0) {
        return (long)size;
    }
    long start = description->flags & O_APPEND ? size_of(description) : offset;
    return start < 0 ? start : regular_room_for_write((uint64_t)start, size);
}

/* Counts a transfer through fs. */
static bool is_too_early_for_direct(struct description *description) {
    struct thread *thread = current_thread();
    bool is_too_early = false;
    if (description->service_transfers < TRANSFERS_BEFORE_DIRECT) {
        description->service_transfers++;
        is_too_early = true;
    }
    if (thread->service_transfers < OWN_TRANSFERS_BEFORE_DIRECT) {
        thread->service_transfers++;
        is_too_early = true;
    }
    return is_too_early;
}

static int descriptor_for(struct description *description, size_t size) {
    if (description->kept) {
        return kept_descriptor(description); /* It is about to be mapped. */
    }
    int fd = direct_cached(description);
    if (fd || !description->direct) {
        return fd;
    }
    if (size <= REQUEST_BUFFER_SIZE && !description->borrows &&
        is_too_early_for_direct(description)) {
        return 0;
    }
    return direct_open(description);
}

long regular_read_direct(struct description *description, int fd, struct segment part,
                         int64_t offset) {
    if (!description->kept && hot_read(description, part.address, part.size, offset)) {
        return (long)part.size;
    }
    return porter_transfer(description, SYS_pread64, fd, part, offset);
}

void regular_note_ahead(const struct description *description, int64_t offset, const char *bytes,
                        size_t size, size_t wanted) {
    struct read_ahead *ahead = &current_thread()->ahead;
    ahead->description = index_of(description);
    ahead->generation = description->generation;
    ahead->offset = offset;
    ahead->bytes = bytes;
    ahead->size = size;
    ahead->buffer_use = current_thread()->buffer_uses;
    ahead->reaches_end = size > 0 && size < wanted;
    if (description->kind == KIND_FILE && !description->is_fixed && !is_writable(description) &&
        ahead->wastes < MOST_WASTED_READS) {
        ahead->wastes++;
    }
}

/* What the first read of a file tells of how the thread's next open should come. */
static void learn_habit(const struct description *description) {
    struct read_ahead *ahead = &current_thread()->ahead;
    if (!description->is_fixed && !is_writable(description) && description->mount) {
        ahead->wastes = 0;
    }
}

/* Serves what it can from the bytes that came with a reply. Returns whether the read is then over.
 */
static bool read_from_ahead(const struct description *description, struct transfer *transfer,
                            int64_t *offset, long *result) {
    const struct read_ahead *ahead = &current_thread()->ahead;
    uint64_t skipped = (uint64_t)(*offset - ahead->offset);
    if (ahead->description != index_of(description) ||
        ahead->generation != description->generation ||
        ahead->buffer_use != current_thread()->buffer_uses || skipped > ahead->size ||
        (!description->is_fixed && !recent_serves_open_file(description))) {
        return false;
    }
    size_t size = smaller(transfer->left, ahead->size - skipped);
    *result = transfer_store(transfer, ahead->bytes + skipped, size);
    *offset += (int64_t)size;
    return *result < 0 || transfer->left == 0 || ahead->reaches_end;
}

static long read_through_fs(const struct description *description, struct transfer *transfer,
                            int64_t offset, size_t wanted) {
    bool reads_ahead = description->is_fixed && wanted < READ_AHEAD_SIZE;
    long size =
        fs_read(handle_of(description), reads_ahead ? READ_AHEAD_SIZE : (int64_t)wanted, offset);
    const char *bytes = request_buffer();
    if (size <= 0) {
        return size;
    }
    if (reads_ahead) {
        regular_note_ahead(description, offset, bytes, (size_t)size, READ_AHEAD_SIZE);
    }
    size = (long)smaller((size_t)size, wanted);
    return transfer_store(transfer, bytes, (size_t)size) < 0 ? -EFAULT : size;
}

long regular_read_from(struct description *description, struct transfer *transfer, int64_t offset) {
    long result = 0;
    if (offset == 0) {
        learn_habit(description);
    }
    if (read_from_ahead(description, transfer, &offset, &result) ||
        (description->is_fixed && (uint64_t)offset >= open_file_of(description)->status.size)) {
        return transfer_result(transfer, result);
    }
    current_thread()->recent.serves_call = false;
    int fd = descriptor_for(description, transfer->left);
    for (size_t wanted = 0; transfer->left > 0 && (size_t)result == wanted; offset += result) {
        if (fd) {
            struct segment part = transfer_peek(transfer);
            wanted = part.size;
            result = regular_read_direct(description, fd, part, offset);
            transfer_advance(transfer, result > 0 ? (size_t)result : 0);
        } else {
            wanted = smaller(transfer->left, REQUEST_BUFFER_SIZE);
            result = read_through_fs(description, transfer, offset, wanted);
        }
    }
    return transfer_result(transfer, result);
}

static long read_at(struct description *description, struct transfer *transfer, int64_t offset) {
    if (is_proc_text(description)) {
        return proc_text_read(description, transfer, offset);
    }
    return (description->node ? contents_read : regular_read_from)(description, transfer, offset);
}

long regular_write_to(struct description *description, struct transfer *transfer, int64_t offset) {
    int fd = descriptor_for(description, transfer->left);
    description->has_written_through_fs |= !fd;
    long room = fd ? (long)transfer->left : room_for_write(description, offset, transfer->left);
    if (room < 0) {
        return room;
    }
    long result = 0;
    for (size_t wanted = 0; room > 0 && (size_t)result == wanted; offset += result) {
        if (fd) {
            struct segment part = transfer_gather(transfer);
            wanted = part.size;
            result = porter_transfer(description, SYS_pwrite64, fd, part, offset);
        } else {
            struct transfer ahead = *transfer;
            wanted = smaller((size_t)room, REQUEST_BUFFER_SIZE);
            result = transfer_load(&ahead, request_buffer(), wanted);
            result =
                result < 0 ? result : fs_write(handle_of(description), (int64_t)wanted, offset);
        }
        transfer_advance(transfer, result > 0 ? (size_t)result : 0);
        room -= result;
    }
    return transfer_result(transfer, result);
}

static long write_at(struct description *description, struct transfer *transfer, int64_t *offset) {
    if (is_proc_text(description)) {
        return proc_text_write(description, transfer);
    }
    return description->node ? contents_write(description, transfer, offset)
                             : regular_write_to(description, transfer, *offset);
}

/* Returns whether it took the lock, which nobody else could want for an unshared description. */
static bool lock_offset(struct description *description) {
    bool shared_offset = description->references > 1 || current_process()->threaded;
    if (shared_offset) {
        lock_acquire(&description->offset_lock);
    }
    return shared_offset;
}

static long unlock_offset(struct description *description, bool locked, long result) {
    if (locked) {
        lock_release(&description->offset_lock);
    }
    return result;
}

static int64_t current_offset(struct description *description) {
    if (description->offset_is_end) {
        long size = size_of(description);
        description->offset = size < 0 ? description->offset : size;
        description->offset_is_end = false;
    }
    return description->offset;
}

static long regular_read(struct description *description, struct transfer *transfer) {
    if (transfer->offset != AT_CURRENT_OFFSET) {
        return read_at(description, transfer, transfer->offset);
    }
    bool locked = lock_offset(description);
    long result = read_at(description, transfer, current_offset(description));
    description->offset += result > 0 ? result : 0;
    return unlock_offset(description, locked, result);
}

/* Under O_APPEND the kernel ignores the offset, which keeps appends atomic among processes. */
static long regular_write(struct description *description, struct transfer *transfer) {
    int64_t offset = transfer->offset;
    if (offset != AT_CURRENT_OFFSET) {
        return write_at(description, transfer, &offset);
    }
    bool appends = description->flags & O_APPEND;
    bool locked = lock_offset(description);
    offset = appends ? 0 : current_offset(description);
    long result = write_at(description, transfer, &offset);
    if (result > 0) {
        description->offset = offset + result;
        description->offset_is_end = appends && !description->node;
        if (is_readable(description)) {
            current_offset(description); /* A read must get what others append from now on. */
        }
    }
    return unlock_offset(description, locked, result);
}

const struct file_operations regular_operations = {.read = regular_read, .write = regular_write};

static long new_offset(struct description *description, int64_t offset, int whence) {
    long base = 0;
    if (whence == SEEK_DATA || whence == SEEK_HOLE) {
        if (!is_private(description)) {
            return fs_seek_data(handle_of(description), offset, whence);
        }
        return description->kind == KIND_FILE ? contents_seek_data(description, offset, whence)
                                              : -EINVAL;
    }
    if (whence == SEEK_CUR) {
        base = current_offset(description);
    } else if (whence == SEEK_END) {
        base = size_of(description);
    } else if (whence != SEEK_SET) {
        return -EINVAL;
    }
    if (base < 0) {
        return base;
    }
    return __builtin_add_overflow(base, offset, &offset) || offset < 0 ? -EINVAL : offset;
}

long regular_seek(struct description *description, int64_t offset, int whence) {
    bool locked = lock_offset(description);
    long result = new_offset(description, offset, whence);
    if (result >= 0) {
        description->offset = result;
        description->offset_is_end = false;
        description->is_listed &= description->kind != KIND_DIRECTORY;
    }
    return unlock_offset(description, locked, result);
}

long regular_truncate(struct description *description, int64_t size) {
    long result = check_new_size(description, (uint64_t)size);
    if (result < 0 || description->node) {
        return result < 0 ? result : contents_truncate(description, (uint64_t)size);
    }
    int fd = direct_short_cut(description);
    return fd ? host(SYS_ftruncate, fd, size) : fs_truncate(handle_of(description), size);
}

long regular_allocate(struct description *description, int mode, int64_t offset, int64_t size) {
    bool extends = mode == 0 || mode == FALLOC_FL_ZERO_RANGE;
    long result = extends ? check_new_size(description, (uint64_t)offset + (uint64_t)size) : 0;
    if (result < 0) {
        return result;
    }
    return description->node
               ? contents_allocate(description, mode, (uint64_t)offset, (uint64_t)size)
               : fs_allocate(handle_of(description), mode, offset, size);
}

long regular_sync(struct description *description, bool whole_mount) {
    if (description->node) {
        return contents_sync(description, whole_mount);
    }
    return whole_mount ? fs_sync_mount(handle_of(description)) : fs_sync(handle_of(description));
}

long regular_flush(const struct description *description) {
    bool is_needed = description->kind == KIND_FILE && description->has_written_through_fs &&
                     mount_of(description)->is_hosts && open_file_of(description)->may_fail_close;
    return is_needed ? fs_flush(handle_of(description)) : 0;
}

long regular_read_at(struct description *description, void *bytes, size_t size, int64_t offset) {
    struct transfer transfer = transfer_of((guest_ptr)bytes, size, offset);
    return read_at(description, &transfer, offset);
}

long regular_create_in_memory(const char *name, bool can_be_sealed, int64_t size,
                              struct description **created) {
    *created = description_create(KIND_FILE, O_RDWR | LARGE_FILE_FLAG);
    if (!*created) {
        return -ENFILE;
    }
    (*created)->direct = true;
    memcpy(request_buffer(), name, strlen(name) + 1);
    return fs_create_memory_file(index_of(*created), can_be_sealed, size);
}
