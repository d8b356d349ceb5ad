/* Opening files, and the working directory. */
#include "files/paths.h"
#include "stubs.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    LONGEST_MEMFD_NAME = 249
};

long sys_openat(int directory_fd, guest_ptr text, int flags, mode_t mode) {
    bool temporary = flags & (O_TMPFILE & ~O_DIRECTORY);
    if (!(flags & O_PATH) &&
        ((flags & O_CREAT && flags & O_DIRECTORY) ||
         (temporary && (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY)))) {
        return -EINVAL;
    }
    DECLARE_PATH(path);
    long result = path_take(&path, directory_fd, text, 0);
    if (result < 0) {
        return result;
    }
    if (flags & (O_CREAT | O_TRUNC) && !descriptor_is_available()) {
        return -EMFILE; /* before the file is changed */
    }
    AUTO_RELEASE struct description *opened = NULL;
    result = path_open(&path, flags & ~OPEN_FOR_EXECUTION, mode, &opened);
    return result < 0 ? result : descriptor_install(opened, flags & O_CLOEXEC, 0);
}

long sys_open(guest_ptr text, int flags, mode_t mode) {
    return sys_openat(AT_FDCWD, text, flags, mode);
}

long sys_creat(guest_ptr text, mode_t mode) {
    return sys_openat(AT_FDCWD, text, O_CREAT | O_WRONLY | O_TRUNC, mode);
}

long sys_memfd_create(guest_ptr name, unsigned flags) {
    char ignored[LONGEST_MEMFD_NAME + 1];
    long length = guarded_copy_text(ignored, name, sizeof ignored);
    if (flags & ~(MFD_CLOEXEC | MFD_ALLOW_SEALING) || length < 0 || length == sizeof ignored) {
        return length < 0 ? length : -EINVAL;
    }
    long fd = sys_openat(AT_FDCWD, (guest_ptr) "/dev/shm",
                         O_TMPFILE | O_EXCL | O_RDWR | (flags & MFD_CLOEXEC ? O_CLOEXEC : 0), 0777);
    return fd == -ENOENT || fd == -EROFS ? -ENOSYS : fd;
}

long sys_umask(mode_t mask) {
    return atomic_exchange(&current_process()->record->umask, mask & 0777);
}

static long change_directory(int directory_fd, guest_ptr text, int flags) {
    DECLARE_PATH(path);
    long result = path_take(&path, directory_fd, text, flags);
    if (result < 0 || path_is_foreign(&path)) {
        return result < 0 ? result : -ENOTDIR;
    }
    AUTO_RELEASE struct description *directory = NULL;
    result = path_open(&path, O_PATH | O_DIRECTORY, 0, &directory);
    if (result == 0) {
        request_buffer()[0] = '\0';
        result = fs_access(index_of(directory), 0, X_OK);
    }
    if (result == 0) {
        descriptor_replace(ANCHOR_CWD, directory, false);
    }
    return result;
}

long sys_chdir(guest_ptr text) {
    return change_directory(AT_FDCWD, text, 0);
}

long sys_fchdir(int fd) {
    return fd < 0 ? -EBADF : change_directory(fd, 0, AT_EMPTY_PATH);
}

long sys_getcwd(guest_ptr buffer, size_t size) {
    AUTO_RELEASE struct description *directory = description_hold_entry(ANCHOR_CWD);
    long length = fs_get_path(index_of(directory));
    if (length < 0 || (size_t)length >= size) {
        return length < 0 ? length : -ERANGE;
    }
    return copy_out(buffer, request_buffer(), (size_t)length + 1) < 0 ? -EFAULT : length + 1;
}

static int64_t position_after(const char *records, size_t size) {
    int64_t next = 0;
    for (size_t offset = 0; offset < size;) {
        const struct directory_record *record = (const void *)(records + offset);
        next = record->next;
        offset += record->length;
    }
    return next;
}

long sys_getdents64(int fd, guest_ptr records, unsigned size) {
    AUTO_RELEASE struct description *directory = description_hold(fd);
    if (!directory || directory->kind != KIND_DIRECTORY) {
        return directory ? -ENOTDIR : -EBADF;
    }
    lock_acquire(&directory->offset_lock);
    long result = fs_list(index_of(directory), (int64_t)smaller(size, REQUEST_BUFFER_SIZE),
                          directory->offset);
    if (result > 0 && copy_out(records, request_buffer(), (size_t)result) < 0) {
        result = -EFAULT;
    }
    if (result > 0) {
        directory->offset = position_after(request_buffer(), (size_t)result);
    }
    lock_release(&directory->offset_lock);
    return result;
}
