/* Calls that change a file's mode, owner, times or size, or flush it. */
#include "files/ownership.h"
#include "files/regular.h"
#include "stubs.h"
#include "terminals/terminals.h"
#include "tree/paths.h"

#include <sys/time.h>
#include <utime.h>

enum {
    PATH_FLAGS = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH
};

static bool is_channel(const struct description *file) {
    if (file->kind == KIND_STREAM) {
        mode_t mode = shared->boot.streams[file->device].status.mode;
        return S_ISFIFO(mode) || S_ISSOCK(mode);
    }
    return file->kind == KIND_PIPE || file->kind == KIND_SOCKET;
}

/* `taken` is what making the path returned. */
static long apply(long taken, const struct path *path, int flags, const struct change *change) {
    long result = taken < 0 ? taken : path_change(path, flags, change);
    if (result != -FS_REDIRECT) {
        return result;
    }
    struct description *target = description_at(path_redirection());
    if (target->kind == KIND_TERMINAL && !is_master(target)) {
        return terminal_change(target->object, change);
    }
    if (is_channel(target)) {
        return change->kind == CHANGE_TIMES
                   ? unsupported("changing the times of a pipe or a socket", -EPERM)
                   : ownership_change_channel(target, change);
    }
    if (target->kind == KIND_STREAM || target->kind == KIND_TERMINAL ||
        target->kind == KIND_QUEUE) {
        return unsupported("changing the attributes of the caller's file or terminal, a terminal's "
                           "master or a message queue",
                           -EPERM);
    }
    return -EOPNOTSUPP; /* as Linux says of event descriptors and the like */
}

static long change_mode(long taken, const struct path *path, mode_t mode, int flags) {
    return apply(taken, path, flags, &(struct change){.kind = CHANGE_MODE, .mode = mode});
}

long sys_fchmodat2(int directory_fd, guest_ptr text, mode_t mode, int flags) {
    DECLARE_PATH(path);
    long taken = flags & ~PATH_FLAGS ? -EINVAL : path_take(&path, directory_fd, text, flags);
    return change_mode(taken, &path, mode, flags);
}

long sys_fchmodat(int directory_fd, guest_ptr text, mode_t mode) {
    return sys_fchmodat2(directory_fd, text, mode, 0);
}

long sys_chmod(guest_ptr text, mode_t mode) {
    return sys_fchmodat2(AT_FDCWD, text, mode, 0);
}

long sys_fchmod(int fd, mode_t mode) {
    DECLARE_PATH(path);
    return change_mode(path_of_descriptor(&path, fd), &path, mode, 0);
}

static long change_owner(long taken, const struct path *path, uid_t user, gid_t group, int flags) {
    return apply(taken, path, flags,
                 &(struct change){.kind = CHANGE_OWNER, .owner = {user, group}});
}

long sys_fchownat(int directory_fd, guest_ptr text, uid_t user, gid_t group, int flags) {
    DECLARE_PATH(path);
    long taken = flags & ~PATH_FLAGS ? -EINVAL : path_take(&path, directory_fd, text, flags);
    return change_owner(taken, &path, user, group, flags);
}

long sys_chown(guest_ptr text, uid_t user, gid_t group) {
    return sys_fchownat(AT_FDCWD, text, user, group, 0);
}

long sys_lchown(guest_ptr text, uid_t user, gid_t group) {
    return sys_fchownat(AT_FDCWD, text, user, group, AT_SYMLINK_NOFOLLOW);
}

long sys_fchown(int fd, uid_t user, gid_t group) {
    DECLARE_PATH(path);
    return change_owner(path_of_descriptor(&path, fd), &path, user, group, 0);
}

static const struct timespec both_now[2] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_NOW}};

static long set_times(int directory_fd, guest_ptr text, const struct timespec times[2], int flags) {
    if (flags & ~PATH_FLAGS || (!text && flags && directory_fd != AT_FDCWD)) {
        return -EINVAL;
    }
    DECLARE_PATH(path);
    long result = text || directory_fd == AT_FDCWD
                      ? path_take(&path, directory_fd, text, text ? flags : 0)
                      : path_of_descriptor(&path, directory_fd);
    return apply(result, &path, flags,
                 &(struct change){.kind = CHANGE_TIMES, .times = {times[0], times[1]}});
}

long sys_utimensat(int directory_fd, guest_ptr text, guest_ptr guest_times, int flags) {
    struct timespec times[2] = {both_now[0], both_now[1]};
    if (guest_times && copy_in(times, guest_times, sizeof times) < 0) {
        return -EFAULT;
    }
    if (times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT) {
        return 0;
    }
    return set_times(directory_fd, text, times, flags);
}

long sys_futimesat(int directory_fd, guest_ptr text, guest_ptr guest_times) {
    struct timeval coarse[2];
    struct timespec times[2] = {both_now[0], both_now[1]};
    if (guest_times && copy_in(coarse, guest_times, sizeof coarse) < 0) {
        return -EFAULT;
    }
    for (int i = 0; guest_times && i < 2; i++) {
        if (coarse[i].tv_usec < 0 || coarse[i].tv_usec >= 1000000) {
            return -EINVAL;
        }
        times[i] = (struct timespec){coarse[i].tv_sec, coarse[i].tv_usec * 1000};
    }
    return set_times(directory_fd, text, times, 0);
}

long sys_utimes(guest_ptr text, guest_ptr guest_times) {
    return sys_futimesat(AT_FDCWD, text, guest_times);
}

long sys_utime(guest_ptr text, guest_ptr guest_times) {
    struct utimbuf seconds;
    if (!guest_times) {
        return set_times(AT_FDCWD, text, both_now, 0);
    }
    if (copy_in(&seconds, guest_times, sizeof seconds) < 0) {
        return -EFAULT;
    }
    return set_times(AT_FDCWD, text, (struct timespec[]){{seconds.actime, 0}, {seconds.modtime, 0}},
                     0);
}

static long truncate_open_file(struct description *file, int64_t size) {
    if (file->kind == KIND_STREAM && S_ISREG(shared->boot.streams[file->device].status.mode)) {
        return unsupported("truncating a standard stream", -EPERM);
    }
    if (file->kind != KIND_FILE || !is_writable(file)) {
        return -EINVAL;
    }
    return regular_truncate(file, size);
}

long sys_ftruncate(int fd, int64_t size) {
    AUTO_RELEASE struct description *file = description_hold(fd);
    if (size < 0 || !file) {
        return size < 0 ? -EINVAL : -EBADF;
    }
    return truncate_open_file(file, size);
}

long sys_truncate(guest_ptr text, int64_t size) {
    DECLARE_PATH(path);
    AUTO_RELEASE struct description *file = NULL;
    long result = size < 0 ? -EINVAL : path_take(&path, AT_FDCWD, text, 0);
    result = result < 0 ? result : path_open(&path, O_WRONLY, 0, &file);
    return result < 0 ? result : truncate_open_file(file, size);
}

long sys_fallocate(int fd, int mode, int64_t offset, int64_t size) {
    AUTO_RELEASE struct description *file = description_hold(fd);
    if (file && (offset < 0 || size <= 0)) {
        return -EINVAL;
    }
    if (!file || !is_writable(file)) {
        return -EBADF;
    }
    if (file->kind != KIND_FILE) {
        return file->kind == KIND_PIPE ? -ESPIPE : -ENODEV;
    }
    return regular_allocate(file, mode, offset, size);
}

long sys_fsync(int fd) {
    AUTO_RELEASE struct description *file = description_hold(fd);
    if (!file) {
        return -EBADF;
    }
    if (file->kind == KIND_STREAM) {
        return host(SYS_fsync, guest_descriptor_of_stream(file->device));
    }
    return file->kind == KIND_FILE || file->kind == KIND_DIRECTORY ? regular_sync(file, false)
                                                                   : -EINVAL;
}

long sys_fdatasync(int fd) {
    return sys_fsync(fd);
}

long sys_syncfs(int fd) {
    AUTO_RELEASE struct description *file = description_hold(fd);
    if (!file) {
        return -EBADF;
    }
    return file->kind == KIND_FILE || file->kind == KIND_DIRECTORY ? regular_sync(file, true) : 0;
}

long sys_sync(void) {
    for (long position = 0; (position = fs_next_disk(position)) > 0;) {
        DECLARE_PATH(path);
        AUTO_RELEASE struct description *root = NULL;
        if (path_take(&path, AT_FDCWD, (guest_ptr)request_buffer(), 0) == 0 &&
            path_open(&path, O_RDONLY, 0, &root) == 0) {
            regular_sync(root, true);
        }
    }
    return 0;
}

long sys_sync_file_range(int fd, int64_t offset, int64_t size, unsigned flags) {
    unsigned waits = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WAIT_AFTER;
    AUTO_RELEASE struct description *file = description_hold(fd);
    if (!file || flags & ~(waits | SYNC_FILE_RANGE_WRITE) || offset < 0 || size < 0) {
        return file ? -EINVAL : -EBADF;
    }
    if (file->kind != KIND_FILE && file->kind != KIND_DIRECTORY) {
        return -ESPIPE;
    }
    /* Without a wait it promises nothing that can be seen. */
    return flags & waits ? regular_sync(file, false) : 0;
}

long sys_fadvise64(int fd, int64_t offset, int64_t size, unsigned advice) {
    (void)offset;
    AUTO_RELEASE struct description *file = description_hold(fd);
    if (!file || file->kind == KIND_PIPE) {
        return file ? -ESPIPE : -EBADF;
    }
    return size < 0 || advice > POSIX_FADV_NOREUSE ? -EINVAL : 0;
}

long sys_readahead(int fd) {
    AUTO_RELEASE struct description *file = description_hold(fd);
    if (!file || !is_readable(file)) {
        return -EBADF;
    }
    return file->kind == KIND_FILE ? 0 : -EINVAL;
}
