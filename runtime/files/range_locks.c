#include "files/range_locks.h"

#include "files/host_locks.h"
#include "files/own_locks.h"
#include "files/regular.h"
#include "stubs.h"
#include "tree/host/kept.h"
#include "tree/mounts.h"
#include "wait.h"

#include <sys/file.h>
#include <unistd.h>

enum {
    FIRST_PAUSE_NANOS = 50 * 1000,
    LONGEST_PAUSE_NANOS = 20 * 1000 * 1000,
    LONGEST_DEADLOCK = 10, /* as far as Linux looks */
    LOOKS_TO_BE_SURE = 8,
};

struct sightings {
    int holder;
    int count; /* in a row */
};

/* Returns false if a signal came. */
static bool pause_longer(int64_t *pause) {
    *pause = *pause ? (int64_t)smaller(2 * (size_t)*pause, LONGEST_PAUSE_NANOS) : FIRST_PAUSE_NANOS;
    return sleep_until(CLOCK_MONOTONIC, deadline_after(*pause)) != -EINTR;
}

static bool has_offset(const struct description *file) {
    return file->kind == KIND_FILE || file->kind == KIND_DIRECTORY;
}

static bool has_host_locks(const struct description *file) {
    return has_offset(file) && !file->node && mount_of(file)->has_host_locks;
}

/* Fs knows the end of one of the host's files, but not our offset in it. */
static long make_absolute(struct description *file, struct flock *lock) {
    struct file_status status = {0};
    if (lock->l_whence > SEEK_END || lock->l_whence < 0) {
        return -EINVAL;
    }
    if (lock->l_whence == SEEK_SET || (lock->l_whence == SEEK_END && has_host_locks(file))) {
        return 0;
    }
    long base = lock->l_whence == SEEK_END ? file_status(file, &status) : 0;
    if (base == 0 && has_offset(file)) {
        base = lock->l_whence == SEEK_END ? (long)status.size : regular_seek(file, 0, SEEK_CUR);
    }
    lock->l_whence = SEEK_SET;
    if (base < 0) {
        return base;
    }
    return __builtin_add_overflow(lock->l_start, base, &lock->l_start) ? -EOVERFLOW : 0;
}

static long read_range(struct description *file, bool sets, guest_ptr argument,
                       struct flock *lock) {
    if (copy_in(lock, argument, sizeof *lock) < 0) {
        return -EFAULT;
    }
    if (sets && ((lock->l_type == F_RDLCK && !is_readable(file)) ||
                 (lock->l_type == F_WRLCK && !is_writable(file)))) {
        return -EBADF;
    }
    return make_absolute(file, lock);
}

/* A lock of the description has to be on a handle of its own. */
static long prepare_description(struct description *file) {
    long result = has_host_locks(file) && file->borrows ? kept_stop_borrowing(file) : 0;
    file->has_been_locked |= result == 0;
    return result;
}

static long set_lock(struct description *file, bool by_process, struct flock lock) {
    return has_host_locks(file)
               ? host_locks_control(file, by_process, F_OFD_SETLK, &lock)
               : own_locks_set(file, by_process ? LOCK_OF_PROCESS : LOCK_OF_DESCRIPTION, &lock);
}

static long find_lock(struct description *file, bool by_process, struct flock *lock) {
    return has_host_locks(file)
               ? host_locks_control(file, by_process, F_OFD_GETLK, lock)
               : own_locks_find(file, by_process ? LOCK_OF_PROCESS : LOCK_OF_DESCRIPTION, lock);
}

/*
 * Returns the lock's holder, or 0 while that is in doubt. Before Linux 6.6, fs can name the wrong
 * process for a lock that is changing hands. In a deadlock none does, so the same name comes every
 * time.
 */
static int find_steady_holder(struct description *file, struct flock lock, struct sightings *seen) {
    int holder = find_lock(file, true, &lock) < 0 || lock.l_type == F_UNLCK ? 0 : lock.l_pid;
    if (holder != seen->holder) {
        *seen = (struct sightings){.holder = holder};
    }
    if (seen->count < LOOKS_TO_BE_SURE) {
        seen->count++;
    }
    return seen->count == LOOKS_TO_BE_SURE ? holder : 0;
}

/*
 * Whether the holder of the lock waits, perhaps through others, for the caller. Waiters only poll,
 * so one counts if it has looked since the caller began. The last to begin is the one that is told.
 */
static bool would_deadlock(struct description *file, struct flock lock, struct sightings *seen) {
    struct lock_wait *own = &current_process()->record->lock_wait;
    int64_t now = clock_now(CLOCK_MONOTONIC);
    int holder = find_steady_holder(file, lock, seen);
    own->holder = holder;
    own->checked = now;
    for (int depth = 0; depth < LONGEST_DEADLOCK && holder != current_process()->pid; depth++) {
        int slot = holder > 0 ? process_find((uint32_t)holder) : -1;
        const struct lock_wait *other = slot < 0 ? NULL : &process_record_at(slot)->lock_wait;
        if (!other || other->checked < own->started || other->started > own->started) {
            return false;
        }
        holder = other->holder;
    }
    return holder == current_process()->pid;
}

static long wait_for_lock(struct description *file, bool by_process, const struct flock *lock) {
    struct lock_wait *own = &current_process()->record->lock_wait;
    if (!own->holder) { /* or another thread waits already */
        own->started = clock_now(CLOCK_MONOTONIC);
    }
    struct sightings seen = {0};
    long result = -EAGAIN;
    for (int64_t pause = 0; result == -EAGAIN;) {
        if (by_process && would_deadlock(file, *lock, &seen)) {
            result = -EDEADLK;
        } else {
            result = pause_longer(&pause) ? set_lock(file, by_process, *lock) : -ERESTARTSYS;
        }
    }
    own->holder = 0;
    return result;
}

long range_locks_control(struct description *file, int command, guest_ptr argument) {
    bool by_process = command == F_GETLK || command == F_SETLK || command == F_SETLKW;
    bool asks = command == F_GETLK || command == F_OFD_GETLK;
    bool waits = command == F_SETLKW || command == F_OFD_SETLKW;
    struct flock lock;
    long result = read_range(file, !asks, argument, &lock);
    if (result < 0 || (!by_process && lock.l_pid != 0) ||
        (command == F_GETLK && lock.l_type == F_UNLCK)) {
        return result < 0 ? result : -EINVAL;
    }
    result = by_process ? 0 : prepare_description(file);
    if (result == 0 && asks) {
        result = find_lock(file, by_process, &lock);
        size_t size = lock.l_type == F_UNLCK ? sizeof lock.l_type : sizeof lock;
        return result < 0 ? result : copy_out(argument, &lock, size);
    }
    result = result < 0 ? result : set_lock(file, by_process, lock);
    return result == -EAGAIN && waits ? wait_for_lock(file, by_process, &lock) : result;
}

static long set_whole_file_lock(const struct description *file, int operation) {
    if (operation != LOCK_SH && operation != LOCK_EX && operation != LOCK_UN) {
        return -EINVAL;
    }
    if (has_host_locks(file)) {
        return fs_lock_file(index_of(file), operation);
    }
    short type = operation == LOCK_SH ? F_RDLCK : F_WRLCK;
    return own_locks_set(file, LOCK_OF_WHOLE_FILE,
                         &(struct flock){.l_type = operation == LOCK_UN ? (short)F_UNLCK : type});
}

long whole_file_lock(struct description *file, int operation) {
    long result = prepare_description(file);
    for (int64_t pause = 0; result == 0;) {
        result = set_whole_file_lock(file, operation & ~LOCK_NB);
        if (result != -EAGAIN || operation & LOCK_NB) {
            break;
        }
        result = pause_longer(&pause) ? 0 : -ERESTARTSYS;
    }
    return result;
}

void range_locks_before_close(int fd) {
    struct process *process = current_process();
    if (!process->record->has_own_locks && atomic_load(&process->record->range_lock_uses) == 0) {
        return;
    }
    AUTO_RELEASE struct description *file = description_hold(fd);
    if (file && has_host_locks(file) && atomic_load(&process->record->range_lock_uses)) {
        host_locks_before_close(file);
    } else if (file && process->record->has_own_locks) {
        tables_lock();
        process->record->has_own_locks = own_locks_release_process((uint32_t)process->pid, file);
        tables_unlock();
    }
}

void range_locks_release_all(struct process_record *record, uint32_t pid) {
    host_locks_release_all(record, pid);
    if (record->has_own_locks) {
        record->has_own_locks = own_locks_release_process(pid, NULL);
    }
}
