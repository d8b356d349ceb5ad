#include "fs/stand_ins.h"

#include "fs/backend.h"
#include "lib/confine/descriptors.h"

#include <sys/mman.h>
#include <unistd.h>

/* The locked byte. */
enum loan {
    LOAN_READ_ONLY,
    LOAN_WRITABLE,
    LOAN_KINDS,
};

int stand_in_lend(struct stand_in *stand_in, bool writable) {
    int lent_fd = host_reopen(stand_in->memory_fd, writable ? O_RDWR : O_RDONLY);
    struct flock mark = {
        .l_type = F_RDLCK, .l_start = writable ? LOAN_WRITABLE : LOAN_READ_ONLY, .l_len = 1};
    if (lent_fd < 0 || fcntl(lent_fd, F_OFD_SETLK, &mark) < 0) {
        close_if_open(&lent_fd);
        return -ENOMEM;
    }
    stand_in->may_hold_stores |= writable;
    stand_in->loan_count++;
    return lent_fd;
}

static bool is_lent(const struct stand_in *stand_in, enum loan weakest) {
    struct flock probe = {.l_type = F_WRLCK, .l_start = weakest, .l_len = LOAN_KINDS - weakest};
    return fcntl(stand_in->memory_fd, F_OFD_GETLK, &probe) < 0 || probe.l_type != F_UNLCK;
}

bool stand_in_is_mapped(const struct stand_in *stand_in) {
    return stand_in->memory_fd >= 0 && is_lent(stand_in, LOAN_READ_ONLY);
}

void stand_in_drop_memory(struct stand_in *stand_in) {
    close_if_open(&stand_in->memory_fd);
    stand_in->memory_fd = -1;
    stand_in->may_hold_stores = false;
}

static int store_chunks(int fd, const struct store_target *target) {
    int error = 0;
    for (off_t offset = 0; !error; offset += (off_t)target->buffer_size) {
        offset = lseek(fd, offset, SEEK_DATA);
        if (offset < 0 || (uint64_t)offset >= target->file_size) {
            break;
        }
        uint64_t left = target->file_size - (uint64_t)offset;
        ssize_t size = pread(fd, target->buffer,
                             left < target->buffer_size ? left : target->buffer_size, offset);
        error = size < 0 ? -errno : target->store(target->context, (size_t)size, (uint64_t)offset);
    }
    return error;
}

int stand_in_store(struct stand_in *stand_in, const struct store_target *target) {
    uint32_t loans = stand_in->loan_count;
    bool may_get_more = is_lent(stand_in, LOAN_WRITABLE);
    int error = store_chunks(stand_in->memory_fd, target);
    stand_in->may_hold_stores = error || may_get_more || stand_in->loan_count != loans;
    return error;
}
