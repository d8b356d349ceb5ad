/*
 * The backend for the kernel's files. Every path that reaches the kernel goes through open_place,
 * which forbids links and escapes. Other calls get a descriptor from it and at most one last name.
 *
 * The calls run without the service's lock. Meanwhile they use only the request's own place and the
 * descriptors of its pinned handles. Another request may give a name to another file in between.
 */
#include "fs/backend.h"

#include "fs/single_files.h"
#include "fs/staging.h"
#include "fs/turns.h"
#include "lib/confine/descriptors.h"
#include "lib/mounts/paths.h"
#include "lib/service/service.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    SPELLING_SIZE = PATH_MAX + 32,
    FD_PATH_SIZE = 16,
};

static long or_errno(long result) {
    return result < 0 ? -errno : result;
}

/* The kernel makes up /proc at once, and proc_text.c keeps it in buffers that need the lock. */
static const struct mount *for_contents(const struct mount *mount) {
    return mount->backend == &proc_backend ? NULL : mount;
}

/*
 * `hide` patterns judge a rename by what its names lead to, and a live update finds open files by
 * their paths. Where the guest can rename, these need paths to be used by one request at a time. A
 * live update does without that on a remote mount, whose server can rename files anyway.
 */
static const struct mount *for_names(const struct mount *mount) {
    bool is_revisable = plan->manager.is_set && !mount->is_remote;
    bool is_serial = mount->writable && (mount->progress || is_revisable);
    return is_serial ? NULL : for_contents(mount);
}

static int open_at(int directory, const char *path, int flags, mode_t mode, uint64_t resolve) {
    struct open_how how = {.flags = (uint64_t)flags, .mode = mode, .resolve = resolve};
    return (int)or_errno(syscall(SYS_openat2, directory, path, &how, sizeof how));
}

static void spell_descriptor(char path[FD_PATH_SIZE], int fd) {
    (void)snprintf(path, FD_PATH_SIZE, "fd/%d", fd);
}

int host_reopen(int fd, int flags) {
    char path[FD_PATH_SIZE];
    spell_descriptor(path, fd);
    return open_at(staging_root(), path, flags & ~(O_NOFOLLOW | O_CREAT | O_EXCL), 0, 0);
}

static long find_whole_path(int fd, char *path, size_t size) {
    char link[FD_PATH_SIZE];
    spell_descriptor(link, fd);
    long length = or_errno(readlinkat(staging_root(), link, path, size - 1));
    path[length < 0 ? 0 : length] = '\0';
    return length;
}

long host_find_root(const struct mount *mount, char path[PATH_MAX]) {
    long length = find_whole_path(mount->fd, path, PATH_MAX);
    if (length == 1) {
        path[--length] = '\0';
    }
    return length;
}

static long find_in_mount(const struct mount *mount, int fd, char path[PATH_MAX]) {
    char root[PATH_MAX];
    char whole[SPELLING_SIZE];
    long root_length = host_find_root(mount, root);
    long length = root_length < 0 ? root_length : find_whole_path(fd, whole, sizeof whole);
    if (length < 0) {
        return length;
    }
    if (length == 1) {
        whole[--length] = '\0';
    }
    if (!path_is_within(whole, root) || length - root_length >= PATH_MAX) {
        return -ENOENT;
    }
    return stpcpy(path, whole + root_length) - path;
}

long host_find_path(const struct handle *handle, char path[PATH_MAX]) {
    if (handle->mount->is_file) {
        return stpcpy(path, "") - path; /* The mount has only the one name. */
    }
    return find_in_mount(handle->mount, handle->fd, path);
}

/* The host may have moved the directory out of the mount, or to its top. */
int host_open_dot_dot(const struct handle *directory, char path[PATH_MAX]) {
    int fd = open_at(directory->fd, "..", O_PATH | O_DIRECTORY, 0,
                     RESOLVE_NO_XDEV | RESOLVE_NO_SYMLINKS);
    if (fd >= 0 && find_in_mount(directory->mount, fd, path) < 0) {
        close(fd);
        return -ENOENT;
    }
    return fd;
}

static bool has_start(const struct place *place, size_t length) {
    return place->start && place->start->fd >= 0 && place->start_length <= length;
}

/* The descriptor that we already hold for the first `length` bytes of the path, or -1. */
static int held_descriptor(const struct place *place, size_t length) {
    return has_start(place, length) && place->start_length == length ? place->start->fd : -1;
}

static bool is_view(const struct mount *mount) {
    return mount->spec && mount->spec->type == MOUNT_VIEW;
}

static bool is_removed(const struct mount *mount) {
    struct statx status;
    return statx(mount->fd, "", AT_EMPTY_PATH, STATX_NLINK, &status) == 0 && status.stx_nlink == 0;
}

/* What was written to a file that the host has replaced, and that we cannot follow, would be lost.
 */
static int open_single_file(const struct mount *mount, int flags) {
    bool is_followed = single_file_is_followed(mount);
    if (is_followed && single_file_may_have_changed(mount)) {
        return single_file_open(mount, flags);
    }
    if (!is_followed && (flags & O_ACCMODE) != O_RDONLY && is_removed(mount)) {
        return -ESTALE;
    }
    return flags & O_CREAT && flags & O_EXCL ? -EEXIST : host_reopen(mount->fd, flags);
}

/* Landlock knows a single file as it was at the start, and not one that has taken its name. */
static int open_again(const struct handle *handle, int flags) {
    int fd = host_reopen(handle->fd, flags);
    bool may_be_newer = fd == -EACCES && single_file_is_followed(handle->mount);
    return may_be_newer ? single_file_open(handle->mount, flags) : fd;
}

/* Opens what the first `length` bytes of the place's path name. */
static int open_place(const struct place *place, size_t length, int flags, mode_t mode) {
    if (held_descriptor(place, length) >= 0 && (flags & O_TMPFILE) != O_TMPFILE) {
        return open_again(place->start, flags);
    }
    if (place->mount->is_file && length == place->mount_length) {
        return open_single_file(place->mount, flags);
    }
    bool from_start = has_start(place, length);
    size_t known = from_start ? place->start_length : place->mount_length;
    if (length == known && !from_start && (flags & O_TMPFILE) != O_TMPFILE) {
        return host_reopen(place->mount->fd, flags); /* "." would take the right to search it. */
    }
    char path[SPELLING_SIZE];
    *(char *)mempcpy(stpcpy(path, "."), place->path + known, length - known) = '\0';
    return open_at(from_start ? place->start->fd : place->mount->fd, path, flags | O_NOFOLLOW, mode,
                   RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

int host_pin(const struct place *place) {
    WAIT_FOR(for_names(place->mount));
    return open_place(place, place->length, O_PATH, 0);
}

/* A descriptor for a place, and whether it is ours to close. */
struct pin {
    int fd;
    bool owned;
};

static void release_pin(const struct pin *pin) {
    if (pin->owned) {
        close_if_open(&pin->fd);
    }
}

#define AUTO_RELEASE __attribute__((cleanup(release_pin)))

static struct pin pin_prefix(const struct place *place, size_t length) {
    int held = held_descriptor(place, length);
    if (held < 0 && length == place->mount_length && !place->mount->is_file) {
        held = place->mount->fd;
    }
    return held >= 0 ? (struct pin){.fd = held}
                     : (struct pin){.fd = open_place(place, length, O_PATH, 0), .owned = true};
}

static struct pin pin_place(const struct place *place) {
    return pin_prefix(place, place->length);
}

static const char *last_name(const struct place *place) {
    return strrchr(place->path, '/') + 1;
}

static size_t parent_length(const struct place *place) {
    return (size_t)(last_name(place) - 1 - place->path);
}

/* The place is not its mount's root, so its parent is in the same mount. */
static struct pin pin_parent(const struct place *place) {
    return pin_prefix(place, parent_length(place));
}

int host_open_parent(const struct place *place, int flags) {
    WAIT_FOR(for_names(place->mount));
    return open_place(place, parent_length(place), flags | O_DIRECTORY, 0);
}

static int stat_at(int fd, const char *name, int flags, struct file_status *status) {
    struct statx host;
    if (statx(fd, name, flags | AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
              STATX_BASIC_STATS | STATX_BTIME, &host) < 0) {
        return -errno;
    }
    *status = file_status_from_statx(&host);
    return 0;
}

int host_stat_descriptor(int fd, struct file_status *status) {
    return stat_at(fd, "", AT_STATX_DONT_SYNC, status);
}

static int host_stat(const struct place *place, struct file_status *status) {
    WAIT_FOR(for_names(place->mount));
    if (place->length > place->mount_length) {
        int parent = held_descriptor(place, parent_length(place));
        if (parent >= 0) {
            return stat_at(parent, last_name(place), 0, status);
        }
    }
    AUTO_RELEASE struct pin pin = pin_place(place);
    int error = pin.fd < 0 ? pin.fd : stat_at(pin.fd, "", 0, status);
    if (!error && is_view(place->mount)) {
        status->links = 1; /* It may be a memfd, which has none. */
    }
    return error;
}

static long host_read_link(const struct place *place, char *target, size_t size) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin pin = pin_place(place);
    if (pin.fd < 0) {
        return pin.fd;
    }
    long length = or_errno(readlinkat(pin.fd, "", target, size));
    return length == -ENOENT ? -EINVAL : length; /* With an empty path, that means "not a link". */
}

static int host_access(const struct place *place, int mode) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin pin = pin_place(place);
    return pin.fd < 0 ? pin.fd
                      : (int)or_errno(
                            syscall(SYS_faccessat2, pin.fd, "", mode, AT_EMPTY_PATH | AT_EACCESS));
}

static int host_stat_filesystem(const struct place *place, struct statfs *status) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin pin = pin_place(place);
    int error = pin.fd < 0 ? pin.fd : (int)or_errno(fstatfs(pin.fd, status));
    status->f_flags |= STATFS_FLAGS_OF_ALL_MOUNTS | (place->mount->writable ? 0 : ST_RDONLY);
    return error;
}

static int host_open(const struct place *place, int flags, mode_t mode, struct handle *handle) {
    WAIT_FOR(for_names(place->mount));
    /* If a FIFO has taken the file's place since it was looked up, opening it must not wait. */
    handle->flags = flags & O_PATH ? flags : flags | O_NONBLOCK | O_NOCTTY;
    handle->fd = open_place(place, place->length, handle->flags, mode);
    return handle->fd < 0 ? handle->fd : 0;
}

static void host_close(struct handle *handle) {
    close_if_open(&handle->fd);
}

static long read_records(const struct handle *handle, bool seeks, int64_t position,
                         struct span records) {
    WAIT_FOR(for_contents(handle->mount));
    if (seeks && lseek(handle->fd, position, SEEK_SET) < 0) {
        return -errno;
    }
    return or_errno(getdents64(handle->fd, records.bytes, records.size));
}

static int host_list(struct handle *handle, int64_t position, struct listing *listing) {
    /* As large as the C library's. Stack probes touch all of it, in each thread that lists. */
    _Alignas(8) char records[32 * 1024];
    while (listing->used == 0) {
        long size = read_records(handle, position != handle->list_position, position,
                                 (struct span){records, MIN(listing->capacity, sizeof records)});
        if (size <= 0) {
            handle->list_position = size == 0 ? position : -1;
            return (int)size;
        }
        for (long offset = 0; offset < size;) {
            const struct directory_record *record = (const void *)(records + offset);
            /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): getdents64 has filled it in */
            listing_add(listing, record->name, record->inode, record->type, record->next);
            position = handle->list_position = record->next;
            offset += record->length;
        }
    }
    return 0;
}

static long host_read(struct handle *handle, void *bytes, size_t size, int64_t offset) {
    WAIT_FOR(for_contents(handle->mount));
    return or_errno(pread(handle->fd, bytes, size, offset));
}

static long host_seek_data(struct handle *handle, int64_t offset, int whence) {
    WAIT_FOR(for_contents(handle->mount));
    return or_errno(lseek(handle->fd, offset, whence));
}

static long host_write(struct handle *handle, const void *bytes, size_t size, int64_t offset) {
    WAIT_FOR(for_contents(handle->mount));
    return or_errno(pwrite(handle->fd, bytes, size, offset));
}

static int host_set_append(struct handle *handle, bool append) {
    return (int)or_errno(
        fcntl(handle->fd, F_SETFL, append ? handle->flags | O_APPEND : handle->flags & ~O_APPEND));
}

static int host_truncate(struct handle *handle, int64_t size) {
    WAIT_FOR(for_contents(handle->mount));
    return (int)or_errno(ftruncate(handle->fd, size));
}

static int host_allocate(struct handle *handle, int mode, int64_t offset, int64_t size) {
    WAIT_FOR(for_contents(handle->mount));
    return (int)or_errno(fallocate(handle->fd, mode, offset, size));
}

static int host_sync(const struct handle *handle, bool whole_mount) {
    WAIT_FOR(for_contents(handle->mount));
    return (int)or_errno(whole_mount ? syncfs(handle->fd) : fsync(handle->fd));
}

static int host_make_directory(const struct place *place, mode_t mode) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin parent = pin_parent(place);
    return parent.fd < 0 ? parent.fd : (int)or_errno(mkdirat(parent.fd, last_name(place), mode));
}

static int host_make_node(const struct place *place, mode_t mode) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin parent = pin_parent(place);
    return parent.fd < 0
               ? parent.fd
               : (int)or_errno(syscall(SYS_mknodat, parent.fd, last_name(place), mode, 0));
}

/*
 * Bind takes no directory, so it gets the parent's descriptor as a path from fs's own directory in
 * /proc. It does not follow a link that has the last name.
 */
static int host_bind_socket(const struct place *place, int socket) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin parent = pin_parent(place);
    if (parent.fd < 0) {
        return parent.fd;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path, sizeof address.sun_path, "fd/%d/%s", parent.fd,
                          last_name(place));
    if ((size_t)length >= sizeof address.sun_path) {
        return -ENAMETOOLONG;
    }
    return (int)or_errno(bind(socket, (struct sockaddr *)&address, sizeof address));
}

static int host_make_symlink(const struct place *place, const char *target) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin parent = pin_parent(place);
    return parent.fd < 0 ? parent.fd
                         : (int)or_errno(symlinkat(target, parent.fd, last_name(place)));
}

static int host_link(const struct place *existing, const struct place *place) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin file = pin_place(existing);
    AUTO_RELEASE struct pin parent = pin_parent(place);
    if (file.fd < 0 || parent.fd < 0) {
        return file.fd < 0 ? file.fd : parent.fd;
    }
    char path[FD_PATH_SIZE];
    spell_descriptor(path, file.fd);
    return (int)or_errno(
        linkat(staging_root(), path, parent.fd, last_name(place), AT_SYMLINK_FOLLOW));
}

static int host_remove(const struct place *place, bool directory) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin parent = pin_parent(place);
    return parent.fd < 0
               ? parent.fd
               : (int)or_errno(unlinkat(parent.fd, last_name(place), directory ? AT_REMOVEDIR : 0));
}

static int host_rename(const struct place *from, const struct place *to, unsigned flags) {
    WAIT_FOR(for_names(from->mount));
    AUTO_RELEASE struct pin old_parent = pin_parent(from);
    AUTO_RELEASE struct pin new_parent = pin_parent(to);
    if (old_parent.fd < 0 || new_parent.fd < 0) {
        return old_parent.fd < 0 ? old_parent.fd : new_parent.fd;
    }
    return (int)or_errno(syscall(SYS_renameat2, old_parent.fd, last_name(from), new_parent.fd,
                                 last_name(to), flags));
}

static int host_change_mode(const struct place *place, mode_t mode) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin pin = pin_place(place);
    if (pin.fd < 0) {
        return pin.fd;
    }
    /* Set-ID bits that were allowed for a directory must not reach a file that took its name. */
    struct file_status pinned = {0};
    if (mode & (S_ISUID | S_ISGID) && S_ISDIR(place->status.mode) &&
        (host_stat_descriptor(pin.fd, &pinned) < 0 || !S_ISDIR(pinned.mode))) {
        return -EPERM;
    }
    char path[FD_PATH_SIZE];
    spell_descriptor(path, pin.fd);
    return (int)or_errno(syscall(SYS_fchmodat, staging_root(), path, mode));
}

static int host_change_owner(const struct place *place, uid_t user, gid_t group) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin pin = pin_place(place);
    int error =
        pin.fd < 0 ? pin.fd : (int)or_errno(fchownat(pin.fd, "", user, group, AT_EMPTY_PATH));
    return error == -EINVAL ? -EPERM : error; /* An ID that is not mapped is not ours to give. */
}

static int host_set_times(const struct place *place, const struct timespec times[2]) {
    WAIT_FOR(for_names(place->mount));
    AUTO_RELEASE struct pin pin = pin_place(place);
    return pin.fd < 0 ? pin.fd : (int)or_errno(utimensat(pin.fd, "", times, AT_EMPTY_PATH));
}

/*
 * The calls below take only a path. Our working directory is the staging root, so "fd/N" is one
 * that leads to exactly the pinned file, even if that is a link.
 */
static struct pin pin_and_spell(const struct place *place, char path[FD_PATH_SIZE]) {
    struct pin pin = pin_place(place);
    spell_descriptor(path, pin.fd);
    return pin;
}

static long host_get_attribute(const struct place *place, const char *name, void *value,
                               size_t size) {
    WAIT_FOR(for_names(place->mount));
    char path[FD_PATH_SIZE];
    AUTO_RELEASE struct pin pin = pin_and_spell(place, path);
    return pin.fd < 0 ? pin.fd : or_errno(getxattr(path, name, value, size));
}

bool host_directory_has_attribute(const struct place *place, bool is_itself, const char *name) {
    WAIT_FOR(for_names(place->mount));
    char path[FD_PATH_SIZE];
    AUTO_RELEASE struct pin pin = is_itself ? pin_place(place) : pin_parent(place);
    spell_descriptor(path, pin.fd);
    return pin.fd >= 0 && getxattr(path, name, NULL, 0) > 0;
}

static long host_list_attributes(const struct place *place, char *names, size_t size) {
    WAIT_FOR(for_names(place->mount));
    char path[FD_PATH_SIZE];
    AUTO_RELEASE struct pin pin = pin_and_spell(place, path);
    return pin.fd < 0 ? pin.fd : or_errno(listxattr(path, names, size));
}

static int host_set_attribute(const struct place *place, const char *name, const void *value,
                              size_t size, int flags) {
    WAIT_FOR(for_names(place->mount));
    char path[FD_PATH_SIZE];
    AUTO_RELEASE struct pin pin = pin_and_spell(place, path);
    return pin.fd < 0 ? pin.fd : (int)or_errno(setxattr(path, name, value, size, flags));
}

static int host_remove_attribute(const struct place *place, const char *name) {
    WAIT_FOR(for_names(place->mount));
    char path[FD_PATH_SIZE];
    AUTO_RELEASE struct pin pin = pin_and_spell(place, path);
    return pin.fd < 0 ? pin.fd : (int)or_errno(removexattr(path, name));
}

int host_watch_descriptor(int fd, int inotify_fd, uint32_t mask) {
    char path[FD_PATH_SIZE];
    spell_descriptor(path, fd);
    return (int)or_errno(inotify_add_watch(inotify_fd, path, mask));
}

/* It keeps the lock, without which the instance could be closed. */
static int host_watch(const struct place *place, int inotify_fd, uint32_t mask) {
    char path[FD_PATH_SIZE];
    AUTO_RELEASE struct pin pin = pin_and_spell(place, path);
    return pin.fd < 0 ? pin.fd : (int)or_errno(inotify_add_watch(inotify_fd, path, mask));
}

const struct backend host_backend = {
    .stat = host_stat,
    .read_link = host_read_link,
    .access = host_access,
    .stat_filesystem = host_stat_filesystem,
    .open = host_open,
    .close = host_close,
    .list = host_list,
    .read = host_read,
    .seek_data = host_seek_data,
    .write = host_write,
    .set_append = host_set_append,
    .truncate = host_truncate,
    .allocate = host_allocate,
    .sync = host_sync,
    .make_directory = host_make_directory,
    .make_node = host_make_node,
    .bind_socket = host_bind_socket,
    .make_symlink = host_make_symlink,
    .link = host_link,
    .remove = host_remove,
    .rename = host_rename,
    .change_mode = host_change_mode,
    .change_owner = host_change_owner,
    .set_times = host_set_times,
    .get_attribute = host_get_attribute,
    .list_attributes = host_list_attributes,
    .set_attribute = host_set_attribute,
    .remove_attribute = host_remove_attribute,
    .watch = host_watch,
};
