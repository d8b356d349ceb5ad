/*
 * Calls that move bytes from one descriptor to another. They go through a buffer. The source is
 * only looked at until the destination has taken them, so that a short write loses none.
 */
#include "files/ends.h"
#include "files/readiness.h"
#include "files/stream.h"

#include <limits.h>
#include <sys/socket.h>

enum {
    CHUNK_SIZE = 65536,
    SPLICE_FLAGS = SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT,
};

struct side {
    struct description *file;
    int64_t offset;    /* AT_CURRENT_OFFSET if it has none, or is written at its own */
    guest_ptr pointer; /* where the program keeps the offset, or 0 */
    int flags;         /* MSG_ flags */
    bool is_locked;    /* against other readers */
};

static bool is_pipe(const struct description *file) {
    const struct boot_stream *stream = &shared->boot.streams[file->device % MAX_CALLER_STREAMS];
    return file->kind == KIND_PIPE || file->kind == KIND_FIFO ||
           (file->kind == KIND_STREAM && S_ISFIFO(stream->status.mode));
}

/* A source with an offset is read at that. */
static long take_offset(struct side *side, bool is_source) {
    int64_t position = file_seek(side->file, 0, SEEK_CUR);
    side->offset = is_source && position >= 0 ? position : AT_CURRENT_OFFSET;
    if (!side->pointer) {
        return 0;
    }
    if (position < 0) {
        return -ESPIPE;
    }
    long result = copy_in(&side->offset, side->pointer, sizeof side->offset);
    return result == 0 && side->offset < 0 ? -EINVAL : result;
}

static long begin(struct side *from, struct side *to) {
    if (!from->file || !to->file || !is_readable(from->file) || !is_writable(to->file)) {
        return -EBADF;
    }
    long result = take_offset(from, true);
    return result < 0 ? result : take_offset(to, false);
}

static long finish(const struct side *from, const struct side *to, long count) {
    if (count > 0 && !from->pointer && from->offset != AT_CURRENT_OFFSET) {
        file_seek(from->file, from->offset, SEEK_SET);
    }
    if (count >= 0 && (copy_out_if_wanted(from->pointer, &from->offset, sizeof from->offset) < 0 ||
                       copy_out_if_wanted(to->pointer, &to->offset, sizeof to->offset) < 0)) {
        return -EFAULT;
    }
    return count;
}

static struct transfer transfer_for(const struct side *side, char *chunk, size_t size, int flags) {
    struct transfer transfer = transfer_of((guest_ptr)chunk, size, side->offset);
    transfer.flags = side->flags | flags;
    transfer.has_read_lock = side->is_locked;
    return transfer;
}

static void advance(struct side *side, long count) {
    side->offset += side->offset != AT_CURRENT_OFFSET && count > 0 ? count : 0;
}

/* A standard stream is left to block, because asking core first costs a request for each page. */
static int flags_for_what_fits(const struct description *file) {
    return is_pipe(file) && file->kind != KIND_STREAM ? MSG_DONTWAIT : 0;
}

/* A pipe takes what fits, and is waited for only while it is full. */
static long write_some(struct side *to, char *chunk, size_t size, bool may_block) {
    struct transfer transfer = transfer_for(to, chunk, size, flags_for_what_fits(to->file));
    long result = file_write(to->file, &transfer);
    if (result == -EAGAIN && is_pipe(to->file) && may_block) {
        transfer = transfer_for(to, chunk, smaller(size, PIPE_BUF), 0);
        result = file_write(to->file, &transfer);
    }
    advance(to, result);
    return result;
}

static long copy_from_file(struct side *from, struct side *to, size_t size) {
    size_t done = 0;
    long result = 0;
    for (bool whole = true; whole && done < size && !(done && current_thread()->pending);) {
        char chunk[CHUNK_SIZE];
        size_t wanted = smaller(size - done, sizeof chunk);
        struct transfer transfer = transfer_for(from, chunk, wanted, 0);
        long count = file_read(from->file, &transfer);
        result = count > 0 ? write_some(to, chunk, (size_t)count, done == 0) : count;
        advance(from, result);
        done += result > 0 ? (size_t)result : 0;
        whole = result == (long)wanted;
    }
    return done ? (long)done : result;
}

static long copy_chunk(struct side *from, struct side *to, size_t size, bool consumes) {
    char chunk[CHUNK_SIZE];
    struct transfer transfer = transfer_for(from, chunk, smaller(size, sizeof chunk), MSG_PEEK);
    long result = file_read(from->file, &transfer);
    result = result > 0 ? write_some(to, chunk, (size_t)result, true) : result;
    if (result > 0 && consumes) {
        transfer = transfer_for(from, chunk, (size_t)result, MSG_DONTWAIT);
        file_read(from->file, &transfer);
    }
    return result;
}

/* Nobody else takes the bytes between the look and the taking, so neither side may wait. */
static long copy_chunk_under_lock(struct side from, struct side *to, size_t size) {
    struct lock *lock = &end_at(from.file->endpoint)->read_lock;
    int own_flags = to->flags;
    to->flags |= MSG_DONTWAIT;
    from.flags |= MSG_DONTWAIT;
    from.is_locked = true;
    lock_acquire(lock);
    long result = copy_chunk(&from, to, size, true);
    lock_release(lock);
    to->flags = own_flags;
    return result;
}

static long copy_beside_other_readers(struct side *from, struct side *to, size_t size) {
    for (;;) {
        char first;
        struct transfer look = transfer_for(from, &first, sizeof first, MSG_PEEK);
        long result = file_read(from->file, &look);
        if (result <= 0) {
            return result;
        }
        result = copy_chunk_under_lock(*from, to, size);
        if (result != -EAGAIN) {
            return result;
        }
        result = wait_until_writable(to->file, to->flags);
        if (result < 0 || current_thread()->pending) {
            return result < 0 ? result : -ERESTARTSYS;
        }
    }
}

/* Anyone may open a FIFO at any time. */
static bool may_have_other_readers(const struct description *source) {
    return source->kind == KIND_FIFO || source->references > 1 || current_process()->threaded ||
           end_at(source->endpoint)->descriptions > 1;
}

/* The host's pipe cannot be looked at, so its bytes are read, and those not wanted are put back. */
static long copy_from_stream(struct side *from, struct side *to, size_t size, bool consumes) {
    bool takes_all = to->file->kind == KIND_STREAM && may_wait(to->file, to->flags);
    long result = takes_all ? 0 : wait_until_writable(to->file, to->flags);
    if (result < 0) {
        return result;
    }
    char chunk[CHUNK_SIZE];
    struct transfer transfer = transfer_for(from, chunk, smaller(size, sizeof chunk), 0);
    long count = file_read(from->file, &transfer);
    if (count <= 0) {
        return count;
    }
    result = write_some(to, chunk, (size_t)count, true);
    long used = consumes && result > 0 ? result : 0;
    long error =
        used < count ? stream_put_back(from->file, chunk + used, (size_t)(count - used)) : 0;
    return error ? error : result;
}

/* Only what lies in a ring can be looked at without taking it. Callers fall back on EINVAL. */
static long copy_from_ring(struct side *from, struct side *to, size_t size, bool consumes) {
    uint8_t kind = from->file->kind;
    if (kind == KIND_STREAM) {
        return copy_from_stream(from, to, size, consumes);
    }
    if (kind != KIND_PIPE && kind != KIND_FIFO && kind != KIND_SOCKET) {
        return -EINVAL;
    }
    return consumes && may_have_other_readers(from->file)
               ? copy_beside_other_readers(from, to, size)
               : copy_chunk(from, to, size, consumes);
}

/* Event descriptors and the like have no bytes to pass on. */
static bool carries_bytes(const struct description *file) {
    return file->kind != KIND_DIRECTORY &&
           (file->kind <= KIND_SOCKET || file->kind == KIND_TERMINAL);
}

static bool appends(const struct description *file) {
    return file->flags & O_APPEND && !is_pipe(file);
}

long sys_sendfile(int to_fd, int from_fd, guest_ptr offset, size_t size) {
    AUTO_RELEASE struct description *source = description_hold(from_fd);
    AUTO_RELEASE struct description *destination = description_hold(to_fd);
    struct side from = {.file = source, .pointer = offset};
    struct side to = {.file = destination};
    long result = begin(&from, &to);
    if (result < 0 || from.offset < 0 || !carries_bytes(source) || !carries_bytes(destination) ||
        appends(destination)) {
        return result < 0 ? result : -EINVAL;
    }
    return finish(&from, &to, copy_from_file(&from, &to, smaller(size, MAX_TRANSFER)));
}

static bool are_one_pipe(const struct description *first, const struct description *second) {
    return is_pipe(first) && is_pipe(second) && first->endpoint / 2 == second->endpoint / 2;
}

static long splice_between(int from_fd, guest_ptr from_offset, int to_fd, guest_ptr to_offset,
                           size_t size, unsigned flags, bool consumes) {
    if (size == 0 || flags & ~SPLICE_FLAGS) {
        return size == 0 ? 0 : -EINVAL;
    }
    AUTO_RELEASE struct description *source = description_hold(from_fd);
    AUTO_RELEASE struct description *destination = description_hold(to_fd);
    struct side from = {.file = source, .pointer = from_offset};
    struct side to = {.file = destination, .pointer = to_offset};
    long result = begin(&from, &to);
    if (result < 0) {
        return result;
    }
    int pipe_count = is_pipe(source) + is_pipe(destination);
    if (pipe_count < (consumes ? 1 : 2) || are_one_pipe(source, destination) ||
        appends(destination) || !carries_bytes(source) || !carries_bytes(destination)) {
        return -EINVAL;
    }
    from.flags = flags & SPLICE_F_NONBLOCK && is_pipe(source) ? MSG_DONTWAIT : 0;
    to.flags = flags & SPLICE_F_NONBLOCK && is_pipe(destination) ? MSG_DONTWAIT : 0;
    size = smaller(size, MAX_TRANSFER);
    return finish(&from, &to,
                  from.offset == AT_CURRENT_OFFSET ? copy_from_ring(&from, &to, size, consumes)
                                                   : copy_from_file(&from, &to, size));
}

long sys_splice(int from_fd, guest_ptr from_offset, int to_fd, guest_ptr to_offset, size_t size,
                unsigned flags) {
    return splice_between(from_fd, from_offset, to_fd, to_offset, size, flags, true);
}

long sys_tee(int from_fd, int to_fd, size_t size, unsigned flags) {
    return splice_between(from_fd, 0, to_fd, 0, size, flags, false);
}

long sys_vmsplice(int fd, guest_ptr vector, size_t count, unsigned flags) {
    AUTO_RELEASE struct description *pipe = description_hold(fd);
    struct segment segments[MAX_SEGMENTS];
    struct transfer transfer;
    if (flags & ~SPLICE_FLAGS || !pipe || !is_pipe(pipe)) {
        return flags & ~SPLICE_FLAGS ? -EINVAL : -EBADF;
    }
    long result = transfer_of_vector(&transfer, segments, vector, count);
    if (result < 0) {
        return result;
    }
    long (*move)(struct description *, struct transfer *) =
        is_writable(pipe) ? file_write : file_read;
    transfer.flags = flags & SPLICE_F_NONBLOCK ? MSG_DONTWAIT : flags_for_what_fits(pipe);
    result = move(pipe, &transfer);
    if (result == -EAGAIN && !(flags & SPLICE_F_NONBLOCK)) {
        transfer.flags = 0;
        transfer.left = is_writable(pipe) ? smaller(transfer.left, PIPE_BUF) : transfer.left;
        result = move(pipe, &transfer);
    }
    return result;
}

/* A file of the tree keeps the type and the identity that it was opened with. */
static long check_regular(struct description *file, struct file_identity *identity) {
    if (!file) {
        return -EBADF;
    }
    struct file_status status = open_file_of(file)->status;
    long result = file->kind == KIND_FILE && !file->reopens ? 0 : file_status(file, &status);
    if (result == 0 && !S_ISREG(status.mode)) {
        return S_ISDIR(status.mode) ? -EISDIR : -EINVAL;
    }
    *identity = file_identity_of(&status);
    return result;
}

static bool overlap(const struct side *from, const struct side *to, size_t size) {
    int64_t target = to->pointer ? to->offset : file_seek(to->file, 0, SEEK_CUR);
    return (uint64_t)(target > from->offset ? target - from->offset : from->offset - target) < size;
}

long sys_copy_file_range(int from_fd, guest_ptr from_offset, int to_fd, guest_ptr to_offset,
                         size_t size, unsigned flags) {
    AUTO_RELEASE struct description *source = description_hold(from_fd);
    AUTO_RELEASE struct description *destination = description_hold(to_fd);
    struct side from = {.file = source, .pointer = from_offset};
    struct side to = {.file = destination, .pointer = to_offset};
    struct file_identity files[2] = {0};
    long result = source && destination && flags ? -EINVAL : check_regular(source, &files[0]);
    result = result < 0 ? result : check_regular(destination, &files[1]);
    result = result < 0 ? result : (appends(destination) ? -EBADF : begin(&from, &to));
    if (result < 0) {
        return result;
    }
    struct file_status status;
    if (same_file(files[0], files[1]) && file_status(source, &status) == 0) {
        size = smaller(size, status.size - smaller(status.size, (size_t)from.offset));
        if (overlap(&from, &to, size)) {
            return -EINVAL;
        }
    }
    return finish(&from, &to, copy_from_file(&from, &to, smaller(size, MAX_TRANSFER)));
}
