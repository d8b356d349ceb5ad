/* Opening files, the working directory and the root. */
#include "process/credentials.h"
#include "stubs.h"
#include "text.h"
#include "tree/host/listing.h"
#include "tree/paths.h"
#include "tree/private/listing.h"
#include "tree/private/opening.h"

#include <linux/openat2.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LONGEST_MEMFD_NAME = 249,
    ALL_OPEN_FLAGS = 037777703,
};

static long open_restricted(int directory_fd, guest_ptr text, int flags, mode_t mode,
                            uint32_t restrictions) {
    bool temporary = flags & (O_TMPFILE & ~O_DIRECTORY);
    if (!(flags & O_PATH) &&
        ((flags & O_CREAT && flags & O_DIRECTORY) ||
         (temporary && (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY)))) {
        return -EINVAL;
    }
    DECLARE_PATH(path);
    path.restrictions = restrictions;
    long result = path_take(&path, directory_fd, text, 0);
    if (result < 0) {
        return result;
    }
    if (flags & (O_CREAT | O_TRUNC) && !descriptor_is_available()) {
        return -EMFILE; /* before the file is changed */
    }
    AUTO_RELEASE struct description *opened = NULL;
    result = path_open(&path, flags & ALL_OPEN_FLAGS, mode, &opened);
    return result < 0 ? result : descriptor_install(opened, flags & O_CLOEXEC, 0);
}

long sys_openat(int directory_fd, guest_ptr text, int flags, mode_t mode) {
    return open_restricted(directory_fd, text, flags, mode, 0);
}

static bool is_valid(const struct open_how *how) {
    uint64_t beside_path = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    uint64_t scopes = RESOLVE_BENEATH | RESOLVE_IN_ROOT;
    bool creates = how->flags & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY));
    return !(how->flags & ~(how->flags & O_PATH ? beside_path : ALL_OPEN_FLAGS)) &&
           how->mode <= (creates ? 07777U : 0) && how->resolve < 2ULL * RESOLVE_CACHED &&
           (how->resolve & scopes) != scopes;
}

long sys_openat2(int directory_fd, guest_ptr text, guest_ptr address, size_t size) {
    struct open_how how;
    long result = copy_in_growing(&how, sizeof how, address, size, sizeof how);
    if (result < 0 || !is_valid(&how)) {
        return result < 0 ? result : -EINVAL;
    }
    return how.resolve & RESOLVE_CACHED ? -EAGAIN
                                        : open_restricted(directory_fd, text, (int)how.flags,
                                                          (mode_t)how.mode, (uint32_t)how.resolve);
}

long sys_open(guest_ptr text, int flags, mode_t mode) {
    return sys_openat(AT_FDCWD, text, flags, mode);
}

long sys_creat(guest_ptr text, mode_t mode) {
    return sys_openat(AT_FDCWD, text, O_CREAT | O_WRONLY | O_TRUNC, mode);
}

long sys_memfd_create(guest_ptr text, unsigned flags) {
    char name[LONGEST_MEMFD_NAME + 1];
    long length = guarded_copy_text(name, text, sizeof name);
    if (flags & ~(MFD_CLOEXEC | MFD_ALLOW_SEALING) || length < 0 || length == sizeof name) {
        return length < 0 ? length : -EINVAL;
    }
    AUTO_RELEASE struct description *file = NULL;
    long result = private_create_memfd(name, flags & MFD_ALLOW_SEALING, &file);
    return result < 0 ? result : descriptor_install(file, flags & MFD_CLOEXEC, 0);
}

long sys_umask(mode_t mask) {
    return atomic_exchange(&current_process()->table_owner->umask, mask & 0777);
}

static long check_search(struct description *directory) {
    struct path itself;
    itself.base = directory;
    itself.restrictions = 0;
    itself.length = 0;
    itself.text[0] = '\0';
    return path_access(&itself, AT_EACCESS, X_OK);
}

static long set_anchor(enum anchor anchor, int directory_fd, guest_ptr text, int flags) {
    DECLARE_PATH(path);
    AUTO_RELEASE struct description *directory = NULL;
    long result = path_take(&path, directory_fd, text, flags);
    result = result < 0 ? result : path_open(&path, O_PATH | O_DIRECTORY, 0, &directory);
    result = result < 0 ? result : check_search(directory);
    if (result == 0 && anchor == ANCHOR_ROOT && !is_superuser()) {
        return -EPERM;
    }
    if (result == 0) {
        descriptor_replace(anchor, directory, false);
    }
    return result;
}

long sys_chdir(guest_ptr text) {
    return set_anchor(ANCHOR_CWD, AT_FDCWD, text, 0);
}

long sys_fchdir(int fd) {
    return fd < 0 ? -EBADF : set_anchor(ANCHOR_CWD, fd, 0, AT_EMPTY_PATH);
}

long sys_chroot(guest_ptr text) {
    return set_anchor(ANCHOR_ROOT, AT_FDCWD, text, 0);
}

long sys_getcwd(guest_ptr buffer, size_t size) {
    AUTO_RELEASE struct description *directory = description_hold_entry(ANCHOR_CWD);
    char path[PATH_MAX];
    bool is_deleted;
    long length = path_of_open_file(directory, path, &is_deleted);
    if (length < 0 || is_deleted) {
        return length < 0 ? length : -ENOENT;
    }
    if ((size_t)length >= size) {
        return -ERANGE;
    }
    return copy_out(buffer, path, (size_t)length + 1) < 0 ? -EFAULT : length + 1;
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

/* The older record has its name a byte earlier, and its type in the last byte. */
static void convert_to_old_records(char *records, size_t size) {
    for (size_t offset = 0; offset < size;) {
        struct directory_record *record = (void *)(records + offset);
        uint8_t type = record->type;
        for (char *byte = record->name; byte < records + offset + record->length; byte++) {
            byte[-1] = *byte;
        }
        offset += record->length;
        records[offset - 1] = (char)type;
    }
}

static long next_records(const struct description *directory, size_t size, struct listed *listed) {
    if (directory->node) {
        *listed = (struct listed){.records = request_buffer()};
        return private_list(directory, size, directory->offset);
    }
    return directory->is_listed ? 0 : host_list(directory, size, directory->offset, listed);
}

static long list_directory(int fd, guest_ptr records, unsigned size, bool wants_old_records) {
    AUTO_RELEASE struct description *directory = description_hold(fd);
    if (!directory || directory->kind != KIND_DIRECTORY) {
        return directory ? -ENOTDIR : -EBADF;
    }
    lock_acquire(&directory->offset_lock);
    struct listed listed;
    long result = next_records(directory, smaller(size, REQUEST_BUFFER_SIZE), &listed);
    if (result > 0 && wants_old_records) {
        convert_to_old_records(listed.records, (size_t)result);
    }
    if (result > 0 && copy_out(records, listed.records, (size_t)result) < 0) {
        result = -EFAULT;
    }
    if (result > 0) {
        directory->offset = position_after(listed.records, (size_t)result);
        directory->is_listed = listed.is_all;
    }
    lock_release(&directory->offset_lock);
    return result;
}

long sys_getdents64(int fd, guest_ptr records, unsigned size) {
    return list_directory(fd, records, size, false);
}

long sys_getdents(int fd, guest_ptr records, unsigned size) {
    return list_directory(fd, records, size, true);
}
