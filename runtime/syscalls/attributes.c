/* Calls that change a file's mode, owner, times or size, or flush it. */
#include "files/direct.h"
#include "files/paths.h"
#include "files/regular.h"
#include "stubs.h"
#include "terminals/terminals.h"

#include <sys/time.h>
#include <utime.h>

enum {
    PATH_FLAGS = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH
};

/* `taken` is what making the path returned. */
static long check_changeable(long taken, const struct path *path) {
    return taken == 0 && path_is_foreign(path) ? -FS_REDIRECT : taken;
}

static long finish_change(long result) {
    return result == -FS_REDIRECT || result == -FS_TERMINAL
               ? unsupported("changing the attributes of pipes, sockets and standard streams",
                             -EPERM)
               : result;
}

/* The number of the pseudo-terminal that a change turned out to be about, or 0. */
static uint32_t terminal_meant(long result, const struct path *path) {
    if (result != -FS_REDIRECT) {
        return result == -FS_TERMINAL ? reply_detail() : 0;
    }
    const struct description *target =
        path_is_foreign(path) ? path->base : description_at(reply_detail());
    return target->kind == KIND_TERMINAL && !is_master(target) ? target->object : 0;
}

static long change_mode(long taken, const struct path *path, mode_t mode, int flags) {
    long result = check_changeable(taken, path);
    result = result < 0 ? result : fs_change_mode(path_prepare(path), flags, mode);
    uint32_t terminal = terminal_meant(result, path);
    return terminal ? terminal_change_mode(terminal, mode) : finish_change(result);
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
    long result = check_changeable(taken, path);
    result = result < 0 ? result : fs_change_owner(path_prepare(path), flags, user, group);
    uint32_t terminal = terminal_meant(result, path);
    return terminal ? terminal_change_owner(terminal, user, group) : finish_change(result);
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

/* Whoever unpacks or copies a tree dates each file. Only fs knows the rights of the sandbox's own
 * users. */
static int descriptor_of_new_file(const struct description *file) {
    return file->kind == KIND_FILE && file->is_new && shared->boot.identities.count == 0
               ? direct_cached(file)
               : 0;
}

static long set_times(int directory_fd, guest_ptr text, const struct timespec times[2], int flags) {
    if (flags & ~PATH_FLAGS || (!text && flags && directory_fd != AT_FDCWD)) {
        return -EINVAL;
    }
    DECLARE_PATH(path);
    long result = text || directory_fd == AT_FDCWD
                      ? path_take(&path, directory_fd, text, text ? flags : 0)
                      : path_of_descriptor(&path, directory_fd);
    result = check_changeable(result, &path);
    int fd = result == 0 && path.length == 0 ? descriptor_of_new_file(path.base) : 0;
    if (fd) {
        return host(SYS_utimensat, fd, NULL, times, 0);
    }
    if (result == 0) {
        result = fs_set_times(path_prepare(&path), flags, times[0].tv_sec, times[0].tv_nsec,
                              times[1].tv_sec, times[1].tv_nsec);
    }
    return finish_change(result);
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
    long result = regular_check_new_size(file, (uint64_t)size);
    return result < 0 ? result : fs_truncate(handle_of(file), size);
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
    bool extends = mode == 0 || mode == FALLOC_FL_ZERO_RANGE;
    long result = extends ? regular_check_new_size(file, (uint64_t)offset + (uint64_t)size) : 0;
    return result < 0 ? result : fs_allocate(handle_of(file), mode, offset, size);
}

long sys_fsync(int fd) {
    AUTO_RELEASE struct description *file = description_hold(fd);
    if (!file) {
        return -EBADF;
    }
    if (file->kind == KIND_STREAM) {
        return host(SYS_fsync, file->device);
    }
    return file->kind == KIND_FILE || file->kind == KIND_DIRECTORY ? fs_sync(handle_of(file))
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
    return file->kind == KIND_FILE || file->kind == KIND_DIRECTORY ? fs_sync_mount(handle_of(file))
                                                                   : 0;
}

long sys_sync(void) {
    for (long position = 0; (position = fs_next_disk(position)) > 0;) {
        DECLARE_PATH(path);
        AUTO_RELEASE struct description *root = NULL;
        if (path_take(&path, AT_FDCWD, (guest_ptr)request_buffer(), 0) == 0 &&
            path_open(&path, O_RDONLY, 0, &root) == 0) {
            fs_sync_mount(handle_of(root));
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
    return flags & waits ? fs_sync(handle_of(file)) : 0;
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
