#include "complaints.h"
#include "files/direct.h"
#include "files/regular.h"
#include "proc/traffic.h"
#include "requests.h"

#include <sys/uio.h>
#include <unistd.h>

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
        complaints_check(bytes, (size_t)result);
    }
    return result;
}

long sys_pread64(int fd, guest_ptr bytes, size_t size, int64_t offset) {
    struct description *description = unshared_description(fd);
    int direct = direct_cached(description);
    if (direct) {
        return traffic_count_read(
            regular_read_direct(description, direct, (struct segment){bytes, size}, offset));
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
        complaints_check(part.address, part.size);
    }
    return result;
}

long sys_preadv(int fd, guest_ptr vector, size_t count, int64_t offset) {
    return offset < 0 ? -EINVAL : transfer_vector(file_read, fd, vector, count, offset);
}

long sys_pwritev(int fd, guest_ptr vector, size_t count, int64_t offset) {
    return offset < 0 ? -EINVAL : transfer_vector(file_write, fd, vector, count, offset);
}

/* RWF_NOWAIT may always be refused, and RWF_HIPRI is a hint. */
static long check_flagged(int64_t offset, int flags) {
    if (offset < AT_CURRENT_OFFSET) {
        return -EINVAL;
    }
    return flags & ~(RWF_HIPRI | RWF_DSYNC | RWF_SYNC) ? -EOPNOTSUPP : 0;
}

long sys_preadv2(int fd, guest_ptr vector, size_t count, int64_t offset, long high, int flags) {
    (void)high;
    long result = check_flagged(offset, flags);
    return result < 0 ? result : transfer_vector(file_read, fd, vector, count, offset);
}

static long write_and_flush(struct description *description, struct transfer *transfer) {
    long result = file_write(description, transfer);
    long flushed =
        result > 0 && description->kind == KIND_FILE ? regular_sync(description, false) : 0;
    return flushed < 0 ? flushed : result;
}

long sys_pwritev2(int fd, guest_ptr vector, size_t count, int64_t offset, long high, int flags) {
    (void)high;
    bool flushes = flags & (RWF_DSYNC | RWF_SYNC);
    long result =
        flushes && shared->boot.verdicts[SYS_fsync] ? -EOPNOTSUPP : check_flagged(offset, flags);
    return result < 0
               ? result
               : transfer_vector(flushes ? write_and_flush : file_write, fd, vector, count, offset);
}

long sys_lseek(int fd, int64_t offset, unsigned whence) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    if (!description || whence > SEEK_HOLE) {
        return description ? -EINVAL : -EBADF;
    }
    return file_seek(description, offset, (int)whence);
}
