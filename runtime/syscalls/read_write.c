#include "files/direct.h"
#include "files/regular.h"
#include "files/unmounted.h"
#include "requests.h"

#include <unistd.h>

enum {
    SENDFILE_CHUNK = 65536
};

typedef long transfer_function(struct description *description, struct transfer *transfer);

static long transfer_single(transfer_function *move, int fd, guest_ptr bytes, size_t size,
                            int64_t offset) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    struct transfer transfer = transfer_of(bytes, size, offset);
    if (!description || (int64_t)size < 0) {
        return description ? -EINVAL : -EBADF;
    }
    return move(description, &transfer);
}

static long transfer_vector(transfer_function *move, int fd, guest_ptr vector, size_t count,
                            int64_t offset) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    struct segment segments[MAX_SEGMENTS];
    struct transfer transfer;
    long result = description ? transfer_of_vector(&transfer, segments, vector, count) : -EBADF;
    transfer.offset = offset;
    return result < 0 ? result : move(description, &transfer);
}

/* A description that needs no hold, because no other thread could close it. May be the null one. */
static struct description *unshared_description(int fd) {
    const struct process *process = current_process();
    bool is_safe = (unsigned)fd < MAX_DESCRIPTORS && !process->threaded;
    return description_at(is_safe ? process->table->entries[ANCHOR_COUNT + fd] : 0);
}

long sys_read(int fd, guest_ptr bytes, size_t size) {
    return transfer_single(file_read, fd, bytes, size, AT_CURRENT_OFFSET);
}

long sys_write(int fd, guest_ptr bytes, size_t size) {
    long result = transfer_single(file_write, fd, bytes, size, AT_CURRENT_OFFSET);
    if (fd == STDERR_FILENO && result > 0) {
        unmounted_check_complaint(bytes, (size_t)result);
    }
    return result;
}

long sys_pread64(int fd, guest_ptr bytes, size_t size, int64_t offset) {
    struct description *description = unshared_description(fd);
    int direct = direct_cached(description);
    if (direct) {
        return regular_read_direct(description, direct, (struct segment){bytes, size}, offset);
    }
    return offset < 0 ? -EINVAL : transfer_single(file_read, fd, bytes, size, offset);
}

long sys_pwrite64(int fd, guest_ptr bytes, size_t size, int64_t offset) {
    return offset < 0 ? -EINVAL : transfer_single(file_write, fd, bytes, size, offset);
}

long sys_readv(int fd, guest_ptr vector, size_t count) {
    return transfer_vector(file_read, fd, vector, count, AT_CURRENT_OFFSET);
}

long sys_writev(int fd, guest_ptr vector, size_t count) {
    long result = transfer_vector(file_write, fd, vector, count, AT_CURRENT_OFFSET);
    struct segment part;
    for (size_t i = 0; fd == STDERR_FILENO && result > 0 && i < count &&
                       copy_in(&part, vector + i * sizeof part, sizeof part) == 0;
         i++) {
        unmounted_check_complaint(part.address, part.size);
    }
    return result;
}

long sys_preadv(int fd, guest_ptr vector, size_t count, int64_t offset) {
    return offset < 0 ? -EINVAL : transfer_vector(file_read, fd, vector, count, offset);
}

long sys_pwritev(int fd, guest_ptr vector, size_t count, int64_t offset) {
    return offset < 0 ? -EINVAL : transfer_vector(file_write, fd, vector, count, offset);
}

long sys_preadv2(int fd, guest_ptr vector, size_t count, int64_t offset, long high, int flags) {
    (void)high;
    if (flags || offset < AT_CURRENT_OFFSET) {
        return flags ? -EOPNOTSUPP : -EINVAL;
    }
    return transfer_vector(file_read, fd, vector, count, offset);
}

long sys_pwritev2(int fd, guest_ptr vector, size_t count, int64_t offset, long high, int flags) {
    (void)high;
    if (flags || offset < AT_CURRENT_OFFSET) {
        return flags ? -EOPNOTSUPP : -EINVAL;
    }
    return transfer_vector(file_write, fd, vector, count, offset);
}

static long seek(struct description *description, int64_t offset, int whence) {
    switch (description->kind) {
    case KIND_FILE:
    case KIND_DIRECTORY:
        return regular_seek(description, offset, whence);
    case KIND_STREAM:
        return host(SYS_lseek, description->device, offset, whence);
    case KIND_FIFO:
    case KIND_PIPE:
    case KIND_SOCKET:
        return -ESPIPE;
    default:
        return 0;
    }
}

long sys_lseek(int fd, int64_t offset, unsigned whence) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    if (!description || whence > SEEK_HOLE) {
        return description ? -EINVAL : -EBADF;
    }
    return seek(description, offset, (int)whence);
}

/* Reads at an offset, so that what the destination does not take is not lost. */
static long copy_from_offset(struct description *to, struct description *from, int64_t offset,
                             size_t size) {
    size_t done = 0;
    long result = 0;
    for (bool whole = true; whole && done < size && !(done && current_thread()->pending);) {
        char chunk[SENDFILE_CHUNK];
        struct transfer transfer = transfer_of((guest_ptr)chunk, smaller(size - done, sizeof chunk),
                                               offset + (int64_t)done);
        long count = result = file_read(from, &transfer);
        if (count > 0) {
            transfer = transfer_of((guest_ptr)chunk, (size_t)count, AT_CURRENT_OFFSET);
            result = file_write(to, &transfer);
        }
        done += result > 0 ? (size_t)result : 0;
        whole = count > 0 && result == count;
    }
    return done ? (long)done : result;
}

long sys_sendfile(int to_fd, int from_fd, guest_ptr offset_address, size_t size) {
    AUTO_RELEASE struct description *from = description_hold(from_fd);
    AUTO_RELEASE struct description *to = description_hold(to_fd);
    int64_t offset = 0;
    if (offset_address && copy_in(&offset, offset_address, sizeof offset) < 0) {
        return -EFAULT;
    }
    if (!from || !to || !is_readable(from) || !is_writable(to)) {
        return -EBADF;
    }
    int64_t position = seek(from, 0, SEEK_CUR);
    if (position < 0 && offset_address) {
        return -ESPIPE;
    }
    bool appends = to->flags & O_APPEND && to->kind != KIND_PIPE;
    if (position < 0 || offset < 0 || from->kind == KIND_DIRECTORY || appends) {
        return -EINVAL;
    }
    offset = offset_address ? offset : position;
    long result = copy_from_offset(to, from, offset, smaller(size, MAX_TRANSFER));
    if (result <= 0) {
        return result;
    }
    offset += result;
    if (!offset_address) {
        seek(from, offset, SEEK_SET);
    }
    return copy_out_if_wanted(offset_address, &offset, sizeof offset) < 0 ? -EFAULT : result;
}
