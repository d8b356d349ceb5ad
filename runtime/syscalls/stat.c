/* Calls that look at a file without opening or changing it. */
#include "terminals/terminals.h"
#include "text.h"
#include "tree/paths.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

enum {
    LOOKUP_FLAGS = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE
};

static long look_up(int directory_fd, guest_ptr text, int flags, struct file_status *status) {
    DECLARE_PATH(path);
    long result = flags & ~LOOKUP_FLAGS ? -EINVAL : path_take(&path, directory_fd, text, flags);
    return result < 0 ? result : path_status(&path, flags, status);
}

long sys_newfstatat(int directory_fd, guest_ptr text, guest_ptr buffer, int flags) {
    struct file_status status;
    long result = look_up(directory_fd, text, flags, &status);
    if (result < 0) {
        return result;
    }
    struct stat answer = {
        .st_dev = encode_device(status.device_major, status.device_minor),
        .st_ino = status.inode,
        .st_nlink = status.links,
        .st_mode = status.mode,
        .st_uid = status.uid,
        .st_gid = status.gid,
        .st_rdev = encode_device(status.special_major, status.special_minor),
        .st_size = (off_t)status.size,
        .st_blksize = status.block_size,
        .st_blocks = (blkcnt_t)status.blocks,
        .st_atim = {status.accessed.seconds, status.accessed.nanos},
        .st_mtim = {status.modified.seconds, status.modified.nanos},
        .st_ctim = {status.changed.seconds, status.changed.nanos},
    };
    return copy_out(buffer, &answer, sizeof answer);
}

long sys_stat(guest_ptr text, guest_ptr buffer) {
    return sys_newfstatat(AT_FDCWD, text, buffer, 0);
}

long sys_lstat(guest_ptr text, guest_ptr buffer) {
    return sys_newfstatat(AT_FDCWD, text, buffer, AT_SYMLINK_NOFOLLOW);
}

long sys_fstat(int fd, guest_ptr buffer) {
    return fd < 0 ? -EBADF : sys_newfstatat(fd, 0, buffer, AT_EMPTY_PATH);
}

static struct statx_timestamp timestamp_from(struct file_time time) {
    return (struct statx_timestamp){.tv_sec = time.seconds, .tv_nsec = (uint32_t)time.nanos};
}

long sys_statx(int directory_fd, guest_ptr text, int flags, unsigned mask, guest_ptr buffer) {
    struct file_status status;
    if (mask & STATX__RESERVED || (flags & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE) {
        return -EINVAL;
    }
    long result = look_up(directory_fd, text, flags, &status);
    if (result < 0) {
        return result;
    }
    struct statx answer = {
        .stx_mask = STATX_BASIC_STATS | (status.has_birth_time ? STATX_BTIME : 0),
        .stx_blksize = status.block_size,
        .stx_nlink = status.links,
        .stx_uid = status.uid,
        .stx_gid = status.gid,
        .stx_mode = (uint16_t)status.mode,
        .stx_ino = status.inode,
        .stx_size = status.size,
        .stx_blocks = status.blocks,
        .stx_atime = timestamp_from(status.accessed),
        .stx_btime = timestamp_from(status.born),
        .stx_ctime = timestamp_from(status.changed),
        .stx_mtime = timestamp_from(status.modified),
        .stx_rdev_major = status.special_major,
        .stx_rdev_minor = status.special_minor,
        .stx_dev_major = status.device_major,
        .stx_dev_minor = status.device_minor,
    };
    return copy_out(buffer, &answer, sizeof answer);
}

long sys_faccessat2(int directory_fd, guest_ptr text, int mode, int flags) {
    if (mode & ~(R_OK | W_OK | X_OK) ||
        flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)) {
        return -EINVAL;
    }
    DECLARE_PATH(path);
    struct file_status status;
    long result = path_take(&path, directory_fd, text, flags);
    if (result < 0 || mode == F_OK) {
        return result < 0 ? result : path_status(&path, flags & AT_SYMLINK_NOFOLLOW, &status);
    }
    result = path_access(&path, flags, mode);
    if (result == -FS_REDIRECT) {
        return mode & X_OK ? -EACCES : 0;
    }
    return result;
}

long sys_faccessat(int directory_fd, guest_ptr text, int mode) {
    return sys_faccessat2(directory_fd, text, mode, 0);
}

long sys_access(guest_ptr text, int mode) {
    return sys_faccessat2(AT_FDCWD, text, mode, 0);
}

/* Writes what /proc/self/fd shows for a file without a path, and returns its length. */
static long name_open_file(uint32_t index, char text[PATH_MAX]) {
    static const char *const anonymous_names[KIND_COUNT] = {
        [KIND_EVENTFD] = "anon_inode:[eventfd]",  [KIND_TIMER] = "anon_inode:[timerfd]",
        [KIND_SIGNALS] = "anon_inode:[signalfd]", [KIND_EPOLL] = "anon_inode:[eventpoll]",
        [KIND_WATCHER] = "anon_inode:inotify",    [KIND_PROCESS] = "anon_inode:[pidfd]",
        [KIND_QUEUE] = "anon_inode:[mqueue]",
    };
    AUTO_RELEASE struct description *target = description_hold_index(index);
    struct file_status status;
    if (!target || file_status(target, &status) < 0) {
        return -ENOENT;
    }
    struct text name = text_in(text, PATH_MAX);
    if (anonymous_names[target->kind]) {
        text_add(&name, anonymous_names[target->kind]);
    } else if (is_master(target)) {
        text_add(&name, "/dev/ptmx");
    } else if (is_terminal(target)) {
        text_add(&name, "/dev/pts/");
        text_add_number(&name, target->object, 10);
    } else if (S_ISFIFO(status.mode) || S_ISSOCK(status.mode)) {
        text_add(&name, S_ISFIFO(status.mode) ? "pipe:[" : "socket:[");
        text_add_number(&name, status.inode, 10);
        text_add(&name, "]");
    } else {
        text_add(&name, "host:["); /* a standard stream, whose path is none of the guest's */
        text_add_number(&name, target->device, 10);
        text_add(&name, "]");
    }
    return (long)name.length;
}

long sys_readlinkat(int directory_fd, guest_ptr text, guest_ptr buffer, int size) {
    DECLARE_PATH(path);
    long result =
        size <= 0 ? -EINVAL : path_take(&path, directory_fd, text, text ? AT_EMPTY_PATH : 0);
    if (result < 0) {
        return result;
    }
    char target[PATH_MAX];
    result = path_read_link(&path, target);
    if (result == -FS_REDIRECT) {
        result = name_open_file(path_redirection(), target);
    }
    if (result < 0) {
        return result == -EINVAL && path.length == 0 ? -ENOENT : result;
    }
    size_t length = smaller((size_t)result, (size_t)size);
    return copy_out(buffer, target, length) < 0 ? -EFAULT : (long)length;
}

long sys_readlink(guest_ptr text, guest_ptr buffer, int size) {
    return sys_readlinkat(AT_FDCWD, text, buffer, size);
}

static long stat_filesystem(int directory_fd, guest_ptr text, int flags, guest_ptr buffer) {
    DECLARE_PATH(path);
    long result = path_take(&path, directory_fd, text, flags);
    struct statfs status;
    result = result < 0 ? result : path_stat_filesystem(&path, &status);
    if (result == -FS_REDIRECT) {
        bool is_socket = description_at(path_redirection())->kind == KIND_SOCKET;
        struct statfs anonymous = {
            .f_type = is_socket ? SOCKFS_MAGIC : PIPEFS_MAGIC,
            .f_bsize = PAGE_BYTES,
            .f_frsize = PAGE_BYTES,
            .f_namelen = NAME_MAX,
        };
        return copy_out(buffer, &anonymous, sizeof anonymous);
    }
    return result < 0 ? result : copy_out(buffer, &status, sizeof status);
}

long sys_statfs(guest_ptr text, guest_ptr buffer) {
    return stat_filesystem(AT_FDCWD, text, 0, buffer);
}

long sys_fstatfs(int fd, guest_ptr buffer) {
    return fd < 0 ? -EBADF : stat_filesystem(fd, 0, AT_EMPTY_PATH, buffer);
}
