#include "files/range_locks.h"

#include "files/regular.h"
#include "stubs.h"
#include "wait.h"

#include <sys/file.h>
#include <unistd.h>

enum {
    FIRST_PAUSE_NANOS = 50 * 1000,
    LONGEST_PAUSE_NANOS = 20 * 1000 * 1000,
};

/* Returns false if a signal came. */
static bool pause_longer(int64_t *pause) {
    *pause = *pause ? (int64_t)smaller(2 * (size_t)*pause, LONGEST_PAUSE_NANOS) : FIRST_PAUSE_NANOS;
    return sleep_until(CLOCK_MONOTONIC, deadline_after(*pause)) != -EINTR;
}

static long check_lockable(const struct description *file) {
    if (file->kind == KIND_FILE || file->kind == KIND_DIRECTORY) {
        return 0;
    }
    return unsupported("locks on pipes, sockets, devices and standard streams", -ENOLCK);
}

/* fs holds the file with an offset of its own, so a range relative to ours is made absolute. */
static long read_range(struct description *file, bool sets, guest_ptr argument,
                       struct flock *lock) {
    if (copy_in(lock, argument, sizeof *lock) < 0) {
        return -EFAULT;
    }
    if (sets && ((lock->l_type == F_RDLCK && !is_readable(file)) ||
                 (lock->l_type == F_WRLCK && !is_writable(file)))) {
        return -EBADF;
    }
    if (lock->l_whence == SEEK_CUR) {
        lock->l_whence = SEEK_SET;
        if (__builtin_add_overflow(lock->l_start, regular_seek(file, 0, SEEK_CUR),
                                   &lock->l_start)) {
            return -EOVERFLOW;
        }
    }
    return 0;
}

static long send_lock(const struct description *file, bool by_process, int command,
                      const struct flock *lock) {
    struct process *process = current_process();
    *(struct flock *)request_buffer() = *lock;
    /* Counted before, in case we are killed, and after, for range_locks_before_close. */
    process->record->range_lock_uses += by_process;
    long result = fs_lock_range(index_of(file), by_process ? process->pid : 0, command);
    process->record->range_lock_uses += by_process;
    return result;
}

long range_locks_control(struct description *file, int command, guest_ptr argument) {
    bool by_process = command == F_GETLK || command == F_SETLK || command == F_SETLKW;
    bool asks = command == F_GETLK || command == F_OFD_GETLK;
    bool waits = command == F_SETLKW || command == F_OFD_SETLKW;
    struct flock lock;
    long result = check_lockable(file);
    result = result < 0 ? result : read_range(file, !asks, argument, &lock);
    if (result < 0 || (!by_process && lock.l_pid != 0) ||
        (command == F_GETLK && lock.l_type == F_UNLCK)) {
        return result < 0 ? result : -EINVAL;
    }
    file->has_been_locked |= !by_process;
    for (int64_t pause = 0;;) {
        result = send_lock(file, by_process, asks ? F_OFD_GETLK : F_OFD_SETLK, &lock);
        if (result != -EAGAIN || !waits) {
            break;
        }
        if (!pause_longer(&pause)) {
            return -ERESTARTSYS;
        }
    }
    if (result < 0 || !asks) {
        return result;
    }
    const struct flock *found = (const struct flock *)request_buffer();
    return copy_out(argument, found,
                    found->l_type == F_UNLCK ? sizeof found->l_type : sizeof *found);
}

long whole_file_lock(struct description *file, int operation) {
    long result = check_lockable(file);
    file->has_been_locked = result == 0;
    for (int64_t pause = 0; result == 0;) {
        result = fs_lock_file(index_of(file), operation & ~LOCK_NB);
        if (result != -EAGAIN || operation & LOCK_NB) {
            break;
        }
        result = pause_longer(&pause) ? 0 : -ERESTARTSYS;
    }
    return result;
}

void range_locks_before_close(int fd) {
    struct process *process = current_process();
    uint32_t uses = atomic_load(&process->record->range_lock_uses);
    if (uses == 0) {
        return;
    }
    AUTO_RELEASE struct description *file = description_hold(fd);
    if (file && (file->kind == KIND_FILE || file->kind == KIND_DIRECTORY) &&
        fs_release_ranges(index_of(file), process->pid) == 0) {
        /* That was its last locked file, unless another thread has locked one meanwhile. */
        atomic_compare_exchange_strong(&process->record->range_lock_uses, &uses, 0);
    }
}

void range_locks_release_all(struct process_record *record, uint32_t pid) {
    if (atomic_load(&record->range_lock_uses)) {
        fs_release_ranges(0, pid);
        atomic_store(&record->range_lock_uses, 0);
    }
}
