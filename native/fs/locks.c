/*
 * Locks on the host's files. They are the host's, so they also exclude programs outside. No request
 * waits: the runtime tries again.
 *
 * A process's record locks on a file must behave as one owner's, whichever descriptor it uses. So
 * each such pair gets its own open file description here, and holds open-file locks through it.
 */
#include "fs/handles.h"
#include "fs/open.h"
#include "fs/turns.h"
#include "handlers.h"
#include "lib/service/service.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    MAX_LOCK_OWNERS = 4096,
    MOST_LOOKS = 16,
};

static struct lock_owner {
    int64_t pid; /* 0 if free */
    struct file_identity file;
    int fd;
} owners[MAX_LOCK_OWNERS];

static size_t extent;

static bool identify(const struct handle *handle, struct file_identity *file) {
    struct file_status status;
    if (!handle || host_stat_descriptor(handle->fd, &status) < 0) {
        return false;
    }
    *file = file_identity_of(&status);
    return true;
}

static bool locks_file(const struct lock_owner *owner, struct file_identity file) {
    return owner->pid && same_file(owner->file, file);
}

static struct lock_owner *find_owner(int64_t guest_pid, struct file_identity file) {
    for (size_t i = 0; i < extent; i++) {
        if (owners[i].pid == guest_pid && locks_file(&owners[i], file)) {
            return &owners[i];
        }
    }
    return NULL;
}

static int open_for_locking(const struct handle *handle) {
    int fd = handle->mount->writable ? host_reopen(handle->fd, O_RDWR | O_NONBLOCK) : -1;
    if (fd < 0) {
        fd = host_reopen(handle->fd, (handle->flags & O_ACCMODE) | O_NONBLOCK);
    }
    /* The file's mode may no longer allow what it was opened for. */
    return fd < 0 ? fcntl(handle->fd, F_DUPFD, 0) : fd;
}

static struct lock_owner *add_owner(int64_t guest_pid, struct file_identity file,
                                    const struct handle *handle) {
    size_t index = 0;
    while (index < extent && owners[index].pid) {
        index++;
    }
    int fd = index < MAX_LOCK_OWNERS ? open_for_locking(handle) : -1;
    if (fd < 0) {
        return NULL;
    }
    extent = index >= extent ? index + 1 : extent;
    owners[index] = (struct lock_owner){.pid = guest_pid, .file = file, .fd = fd};
    return &owners[index];
}

/* Gives 1 if the question finds exactly that lock, 0 if it does not, or -1. */
static int finds(int fd, short question, const struct flock *held) {
    struct flock probe = {.l_type = question, .l_start = held->l_start, .l_len = held->l_len};
    if (fcntl(fd, F_OFD_GETLK, &probe) < 0) {
        return -1;
    }
    return probe.l_type == held->l_type && probe.l_start == held->l_start &&
           probe.l_len == held->l_len;
}

/*
 * The kernel names no process for an open-file lock. Since Linux 6.6, asking about F_UNLCK finds a
 * description's own locks. Before that, the holder is the one whom the lock does not block, before
 * and after it has blocked the asker.
 */
static bool holds(int fd, const struct flock *held, int asker_fd) {
    int own = finds(fd, F_UNLCK, held);
    if (own >= 0) {
        return own;
    }
    return !finds(fd, F_WRLCK, held) && finds(asker_fd, F_WRLCK, held) && !finds(fd, F_WRLCK, held);
}

/* Returns false if the lock has been released meanwhile: one that lasts blocks all but its holder.
 */
static bool name_holder(struct file_identity file, struct flock *held, int asker_fd) {
    bool blocks_all = true;
    for (size_t i = 0; i < extent; i++) {
        if (!locks_file(&owners[i], file) || owners[i].fd == asker_fd) {
            continue;
        }
        if (holds(owners[i].fd, held, asker_fd)) {
            held->l_pid = (pid_t)owners[i].pid;
            return true;
        }
        struct flock probe = {.l_type = F_WRLCK, .l_start = held->l_start, .l_len = held->l_len};
        blocks_all &= fcntl(owners[i].fd, F_OFD_GETLK, &probe) < 0 || probe.l_type != F_UNLCK;
    }
    return blocks_all;
}

/* Guests take and release locks without us. One that keeps being released was free at some point.
 */
static int find_lock(struct file_identity file, int fd, struct flock *lock) {
    const struct flock wanted = *lock;
    for (int look = 0; look < MOST_LOOKS; look++) {
        *lock = wanted;
        if (fcntl(fd, F_OFD_GETLK, lock) < 0) {
            return -1;
        }
        if (lock->l_type == F_UNLCK || lock->l_pid != -1 || name_holder(file, lock, fd)) {
            return 0;
        }
    }
    lock->l_type = F_UNLCK;
    return 0;
}

static const struct handle *find_lockable(int64_t guest_handle) {
    const struct handle *handle = handle_find(guest_handle);
    if (!handle || (handle->reply.kind != OPENED_FILE && handle->reply.kind != OPENED_DIRECTORY)) {
        return NULL;
    }
    return handle->fd >= 0 ? handle : NULL;
}

/* An owner's descriptor gives no more than the file's own, if that is open for reading and writing.
 */
static bool may_hand_in_owner(struct call *call, const struct handle *handle,
                              int64_t guest_handle) {
    return handle->reply.direct && (handle->flags & O_ACCMODE) == O_RDWR &&
           !plan_is_managed(plan) && check_opened(call, guest_handle, handle) == 0;
}

/* The guest gets a copy, since another request may close the owner's before the reply. */
static long hand_in_owner(struct call *call, int fd) {
    call->hand_in_fd = fcntl(fd, F_DUPFD, 0);
    call->closes_hand_in = call->hand_in_fd >= 0;
    return -EMFILE; /* what the guest finds if the descriptor does not arrive */
}

/* An owner of 0 is the open file itself. */
long handle_fs_lock_range(struct call *call, struct fs_lock_range_arguments guest) {
    const struct handle *handle = find_lockable(guest.handle);
    struct file_identity file;
    if (!identify(handle, &file)) {
        return -EBADF;
    }
    if (guest.command != F_OFD_GETLK && guest.command != F_OFD_SETLK) {
        return -EINVAL;
    }
    if (guest.wants_descriptor && !may_hand_in_owner(call, handle, guest.handle)) {
        return -EPERM;
    }
    int fd = handle->fd;
    if (guest.owner) {
        struct lock_owner *owner = find_owner(guest.owner, file);
        owner = owner ? owner : add_owner(guest.owner, file, handle);
        if (!owner) {
            return -ENOLCK;
        }
        fd = owner->fd;
        if (guest.wants_descriptor) {
            return hand_in_owner(call, fd);
        }
    }
    struct flock lock;
    memcpy(&lock, call->guest_buffer, sizeof lock);
    lock.l_pid = 0;
    int result =
        guest.command == F_OFD_GETLK ? find_lock(file, fd, &lock) : fcntl(fd, F_OFD_SETLK, &lock);
    if (result < 0) {
        return -errno;
    }
    memcpy(call->guest_buffer, &lock, sizeof lock);
    return 0;
}

/* Releases the process's locks on the handle's file, or with handle 0 on every file. */
long handle_fs_release_ranges(struct call *call, struct fs_release_ranges_arguments guest) {
    (void)call;
    struct file_identity file = {0};
    if (guest.handle && !identify(find_lockable(guest.handle), &file)) {
        return -EBADF;
    }
    long remaining = 0;
    for (struct lock_owner *owner = owners; owner < owners + extent; owner++) {
        if (!owner->pid || owner->pid != guest.owner) {
            continue;
        }
        if (guest.handle && !locks_file(owner, file)) {
            remaining++;
            continue;
        }
        /* Closing is not enough if the description is shared with the handle. */
        fcntl(owner->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
        close(owner->fd);
        owner->pid = 0;
    }
    return remaining;
}

long handle_fs_lock_file(struct call *call, struct fs_lock_file_arguments guest) {
    (void)call;
    const struct handle *handle = find_lockable(guest.handle);
    if (!handle) {
        return -EBADF;
    }
    if (guest.command != LOCK_SH && guest.command != LOCK_EX && guest.command != LOCK_UN) {
        return -EINVAL;
    }
    WAIT_FOR(handle->mount->is_remote ? handle->mount : NULL);
    return flock(handle->fd, (int)guest.command | LOCK_NB) < 0 ? -errno : 0;
}
