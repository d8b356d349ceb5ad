#include "files/range_locks.h"

#include "files/kept.h"
#include "files/regular.h"
#include "stubs.h"
#include "wait.h"

#include <sys/file.h>
#include <unistd.h>

enum {
    FIRST_PAUSE_NANOS = 50 * 1000,
    LONGEST_PAUSE_NANOS = 20 * 1000 * 1000,
    LONGEST_DEADLOCK = 10, /* as far as Linux looks */
};

/* Returns false if a signal came. */
static bool pause_longer(int64_t *pause) {
    *pause = *pause ? (int64_t)smaller(2 * (size_t)*pause, LONGEST_PAUSE_NANOS) : FIRST_PAUSE_NANOS;
    return sleep_until(CLOCK_MONOTONIC, deadline_after(*pause)) != -EINTR;
}

static bool is_held_by_fs(const struct description *file) {
    return file->kind == KIND_FILE || file->kind == KIND_DIRECTORY;
}

static long refuse_lock(void) {
    return unsupported("this lock on a pipe, socket, device or standard stream", -ENOLCK);
}

/* Devices have no endpoint, and share the first. */
static struct end *end_of(const struct description *file) {
    return end_at(file->endpoint ? file->endpoint : 1);
}

/* The handle that fs locks: the file's own, or that of an empty file that stands in for it, or 0.
 */
static uint32_t lock_handle(const struct description *file) {
    return is_held_by_fs(file) ? handle_of(file) : end_of(file)->lock_file;
}

/* Parallel builds lock their output. All descriptions share the stand-in, so it suits only a
 * process's locks. */
static long prepare_lockable(struct description *file, bool by_process) {
    if (is_held_by_fs(file) || (by_process && lock_handle(file))) {
        return file->borrows ? kept_stop_borrowing(file) : 0;
    }
    AUTO_RELEASE struct description *stand_in = NULL;
    if (!by_process || shared->boot.verdicts[SYS_memfd_create] ||
        regular_create_in_memory("locks", false, 0, &stand_in) < 0) {
        return refuse_lock();
    }
    tables_lock();
    if (!end_of(file)->lock_file) {
        stand_in->references++;
        end_of(file)->lock_file = index_of(stand_in);
    }
    tables_unlock();
    return 0;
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
    if (lock->l_whence == SEEK_CUR && is_held_by_fs(file)) {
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
    long result = fs_lock_range(lock_handle(file), by_process ? process->pid : 0, command);
    process->record->range_lock_uses += by_process;
    return result;
}

/*
 * Whether the holder of the lock waits, perhaps through others, for the caller. Waiters only poll,
 * so one counts if it has looked since the caller began. The last to begin is the one that is told.
 */
static bool would_deadlock(const struct description *file, const struct flock *lock) {
    struct lock_wait *own = &current_process()->record->lock_wait;
    int64_t now = clock_now(CLOCK_MONOTONIC);
    const struct flock *found = (const struct flock *)request_buffer();
    if (send_lock(file, true, F_OFD_GETLK, lock) < 0 || found->l_type == F_UNLCK) {
        return false;
    }
    own->started = own->holder ? atomic_load(&own->started) : now;
    own->holder = found->l_pid;
    own->checked = now;
    int holder = own->holder;
    for (int depth = 0; depth < LONGEST_DEADLOCK && holder != current_process()->pid; depth++) {
        int slot = holder > 0 ? process_find((uint32_t)holder) : -1;
        const struct lock_wait *other = slot < 0 ? NULL : &tables()->processes[slot].lock_wait;
        if (!other || other->checked < own->started || other->started > own->started) {
            return false;
        }
        holder = other->holder;
    }
    return holder == current_process()->pid;
}

static long wait_for_lock(const struct description *file, bool by_process,
                          const struct flock *lock) {
    long result = -EAGAIN;
    for (int64_t pause = 0; result == -EAGAIN;) {
        if (by_process && would_deadlock(file, lock)) {
            result = -EDEADLK;
        } else {
            result = pause_longer(&pause) ? send_lock(file, by_process, F_OFD_SETLK, lock)
                                          : -ERESTARTSYS;
        }
    }
    current_process()->record->lock_wait.holder = 0;
    return result;
}

long range_locks_control(struct description *file, int command, guest_ptr argument) {
    bool by_process = command == F_GETLK || command == F_SETLK || command == F_SETLKW;
    bool asks = command == F_GETLK || command == F_OFD_GETLK;
    bool waits = command == F_SETLKW || command == F_OFD_SETLKW;
    struct flock lock;
    long result = prepare_lockable(file, by_process);
    result = result < 0 ? result : read_range(file, !asks, argument, &lock);
    if (result < 0 || (!by_process && lock.l_pid != 0) ||
        (command == F_GETLK && lock.l_type == F_UNLCK)) {
        return result < 0 ? result : -EINVAL;
    }
    file->has_been_locked |= !by_process;
    result = send_lock(file, by_process, asks ? F_OFD_GETLK : F_OFD_SETLK, &lock);
    if (result == -EAGAIN && waits) {
        result = wait_for_lock(file, by_process, &lock);
    }
    if (result < 0 || !asks) {
        return result;
    }
    const struct flock *found = (const struct flock *)request_buffer();
    return copy_out(argument, found,
                    found->l_type == F_UNLCK ? sizeof found->l_type : sizeof *found);
}

long whole_file_lock(struct description *file, int operation) {
    long result = prepare_lockable(file, false);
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
    if (file && lock_handle(file) && fs_release_ranges(lock_handle(file), process->pid) == 0) {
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
