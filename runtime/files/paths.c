#include "files/paths.h"

#include "files/direct.h"
#include "files/ends.h"
#include "files/fifo.h"
#include "files/kept.h"
#include "files/name_cache.h"
#include "files/open_ahead.h"
#include "files/regular.h"
#include "files/stream.h"
#include "files/unmounted.h"
#include "stubs.h"
#include "terminals/terminals.h"
#include "text.h"
#include <linux/openat2.h>
#include <unistd.h>

enum {
    /* What Linux keeps of the flags of open. */
    KEPT_FLAGS = O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_DIRECT | O_NOATIME | O_PATH |
                 O_NOFOLLOW | O_TMPFILE, /* which includes O_DIRECTORY */
    KEPT_PATH_FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW,
};

void path_release(struct path *path) {
    description_release(&path->base);
}

long path_take(struct path *path, int directory_fd, guest_ptr text, int flags) {
    long length = 0;
    path->text[0] = '\0';
    if (text || !(flags & AT_EMPTY_PATH)) {
        length = guarded_copy_text(path->text, text, sizeof path->text);
    }
    if (length < 0 || length == sizeof path->text) {
        return length < 0 ? length : -ENAMETOOLONG;
    }
    if (length == 0 && !(flags & AT_EMPTY_PATH)) {
        return -ENOENT;
    }
    path->length = (size_t)length;
    if (path->text[0] == '/' && path->restrictions & RESOLVE_IN_ROOT) {
        /* The root is the base, so the path becomes "./path". */
        path->text[0] = '.';
        if (guarded_copy_text(path->text + 1, text, sizeof path->text - 1) != length ||
            ++path->length == sizeof path->text) {
            return -ENAMETOOLONG;
        }
    }
    if (path->text[0] == '/') {
        return path->restrictions & RESOLVE_BENEATH ? -EXDEV : 0;
    }
    path->base = directory_fd == AT_FDCWD ? description_hold_entry(ANCHOR_CWD)
                                          : description_hold_any(directory_fd);
    if (!path->base) {
        return -EBADF;
    }
    return length > 0 && !has_handle(path->base) ? -ENOTDIR : 0;
}

long path_of_descriptor(struct path *path, int fd) {
    path->length = 0;
    path->text[0] = '\0';
    path->base = description_hold(fd);
    return path->base ? 0 : -EBADF;
}

static int64_t put_text(const struct path *path, size_t offset) {
    guarded_copy((uintptr_t)request_buffer() + offset, (uintptr_t)path->text, path->length + 1);
    return path->base ? handle_of(path->base) : 0;
}

int64_t path_prepare(const struct path *path) {
    return put_text(path, 0);
}

int64_t path_prepare_second(const struct path *path, size_t first_length) {
    return put_text(path, first_length + 1);
}

static long note_absence(const struct path *path, uint32_t detail) {
    if (detail & FS_DETAIL_UNMOUNTED) {
        unmounted_remember(path->text);
    }
    return -ENOENT;
}

/* Caches a reply that says that nothing is there. Passes every result on. */
static long learn_absence(const struct path *path, const struct lookup *lookup, long result) {
    if (result != -ENOENT) {
        return result;
    }
    name_cache_add(path, lookup, reply_detail(), NULL);
    return note_absence(path, reply_detail());
}

static const struct file_status *replied_status(void) {
    return (const struct file_status *)request_buffer();
}

long path_status(const struct path *path, int flags, struct file_status *status) {
    if (path->length == 0) {
        return file_status(path->base, status);
    }
    struct lookup lookup = {.follows = !(flags & AT_SYMLINK_NOFOLLOW)};
    const struct cached_name *name = name_cache_find(path, &lookup);
    if (name) {
        *status = name->status;
        return name->exists ? 0 : note_absence(path, name->detail);
    }
    if (open_ahead_status(path, lookup.follows, status)) {
        return 0;
    }
    long result = fs_stat(path_prepare(path), flags);
    if (result == -FS_REDIRECT) {
        AUTO_RELEASE struct description *target = description_hold_index(reply_detail());
        return target ? file_status(target, status) : -ENOENT;
    }
    *status = *replied_status();
    if (result == 0) {
        name_cache_add(path, &lookup, reply_detail(), status);
    }
    return learn_absence(path, &lookup, result);
}

/* What one user was granted says nothing about another. */
static void note_granted(struct cached_name *name, int mode) {
    if (name && shared->boot.identities.count <= 1) {
        name->granted |= (uint8_t)(mode & (R_OK | X_OK));
    }
}

long path_access(const struct path *path, int flags, int mode) {
    struct lookup lookup = {.follows = !(flags & AT_SYMLINK_NOFOLLOW)};
    struct cached_name *name = name_cache_find(path, &lookup);
    if (name && (!name->exists || (name->granted & mode) == mode)) {
        return name->exists ? 0 : -ENOENT;
    }
    long result = fs_access(path_prepare(path), flags, mode);
    if (!name && (result == 0 || result == -ENOENT)) {
        name = name_cache_add(path, &lookup, reply_detail(), result == 0 ? replied_status() : NULL);
    }
    note_granted(result == 0 ? name : NULL, mode);
    return result;
}

long path_read_link(const struct path *path) {
    struct lookup lookup = {.follows = false};
    const struct cached_name *name = name_cache_find(path, &lookup);
    if (name && (!name->exists || !S_ISLNK(name->status.mode))) {
        return name->exists ? -EINVAL : -ENOENT;
    }
    long result = fs_read_link(path_prepare(path), 0);
    if (result == -EINVAL || result == -ENOENT) {
        name_cache_add(path, &lookup, reply_detail(), result == -EINVAL ? replied_status() : NULL);
    }
    return result;
}

static uint32_t kept_flags(int flags) {
    return flags & O_PATH ? flags & KEPT_PATH_FLAGS : (flags & KEPT_FLAGS) | LARGE_FILE_FLAG;
}

static long reopen_pipe(uint32_t endpoint, int flags, struct description **opened) {
    uint32_t wanted = (endpoint & ~1U) | ((flags & O_ACCMODE) == O_WRONLY);
    if ((flags & O_ACCMODE) == O_RDWR || !end_at(wanted)->in_use) {
        return unsupported("reopening a pipe for both directions, or at a closed end", -ENXIO);
    }
    *opened = end_describe(wanted, KIND_PIPE, kept_flags(flags));
    return *opened ? 0 : -ENFILE;
}

/* Opens what /proc/self/fd/N names, when fs does not hold it. */
static long reopen(uint32_t index, int flags, struct description **opened) {
    const struct description *target = description_at(index);
    long result = flags & O_DIRECTORY ? -ENOTDIR : -ENXIO;
    if (result == -ENXIO && target->kind == KIND_STREAM) {
        if (flags & OPEN_FOR_EXECUTION) {
            return -EACCES;
        }
        return stream_reopen(index, kept_flags(flags) | (flags & O_PATH ? 0 : flags & O_TRUNC),
                             opened);
    }
    tables_lock();
    if (result == -ENXIO && target->kind == KIND_TERMINAL) {
        result = terminal_open(target->device, target->object, kept_flags(flags) & ~O_PATH, false,
                               opened);
    } else if (result == -ENXIO && target->kind == KIND_PIPE) {
        result = reopen_pipe(target->endpoint, flags, opened);
    }
    tables_unlock();
    return result;
}

static void apply_reply(struct description *description, const struct open_reply *reply) {
    static const uint8_t kinds[] = {
        [OPENED_FILE] = KIND_FILE, [OPENED_DIRECTORY] = KIND_DIRECTORY,
        [OPENED_PATH] = KIND_PATH, [OPENED_DEVICE] = KIND_DEVICE,
        [OPENED_FIFO] = KIND_PATH, /* until it has its endpoint */
    };
    description->kind = kinds[reply->kind % sizeof kinds];
    description->device = reply->device;
    description->direct = reply->direct;
}

/* Whether a cached name decides an open. Exec needs to have been allowed once. */
static bool opens_kept_file(const struct cached_name *name, int flags) {
    int harmless = O_CLOEXEC | O_NONBLOCK | O_NOCTTY | LARGE_FILE_FLAG | OPEN_FOR_EXECUTION;
    const uint32_t everyone = S_IXUSR | S_IXGRP | S_IXOTH;
    bool may_run = name->has_run && (name->status.mode & everyone) == everyone;
    return name->kept && !(flags & ~harmless) && (!(flags & OPEN_FOR_EXECUTION) || may_run);
}

static void note_fixed(struct description *description, const struct open_reply *reply,
                       struct cached_name *name, int flags) {
    fixed_file_of(description)->status = reply->status;
    description->is_fixed = true;
    fixed_file_of(description)->name = offset_of_name(name);
    if (name && flags & OPEN_FOR_EXECUTION) {
        name->has_run = true;
    }
    regular_note_ahead(description, 0, (const char *)reply + READ_AHEAD_OFFSET, reply->ahead_size);
}

static long open_through_fs(const struct path *path, int flags, mode_t mode,
                            struct cached_name *name, const struct lookup *lookup,
                            struct description **opened) {
    struct description *description = description_create(KIND_PATH, kept_flags(flags));
    if (!description) {
        return -ENFILE;
    }
    mode &= ~current_process()->record->umask;
    bool is_alone = !current_process()->threaded && !current_process()->borrows_memory;
    int wishes = flags & O_CREAT && is_alone ? OPEN_WITH_DESCRIPTOR : 0;
    long result =
        fs_open(path_prepare(path), flags | wishes, mode, index_of(description), path->restrictions,
                flags & OPEN_FOR_EXECUTION ? PAGE_BYTES : READ_AHEAD_SIZE);
    if (result > 0) {
        direct_adopt(description, (int)result);
        description->is_new = true;
        result = 0;
    }
    const struct open_reply *reply = (const struct open_reply *)request_buffer();
    uint32_t detail = reply_detail();
    if (result == 0 && (reply->kind != OPENED_DEVICE || reply->device < DEVICE_TERMINAL)) {
        apply_reply(description, reply);
        if (reply->is_pid_file) {
            current_process()->record->foreign_pid = reply->foreign_pid;
        }
        if (reply->is_fixed) {
            note_fixed(description, reply,
                       name ? name : name_cache_add(path, lookup, detail, &reply->status), flags);
        }
        *opened = description; /* Held even if a FIFO fails to open: the caller releases it. */
        return reply->kind == OPENED_FIFO ? fifo_open(description, file_identity_of(&reply->status))
                                          : 0;
    }
    enum device device = reply->device;
    uint32_t terminal = reply->terminal;
    result = flags & O_CREAT ? result : learn_absence(path, lookup, result); /* fs reports those. */
    description_release(&description);
    if (result == 0) {
        return terminal_open(device, terminal, kept_flags(flags), !(flags & O_NOCTTY), opened);
    }
    return result == -FS_REDIRECT ? reopen(detail, flags, opened) : result;
}

long path_open(const struct path *path, int flags, mode_t mode, struct description **opened) {
    struct lookup lookup = {.follows = !(flags & O_NOFOLLOW)};
    struct cached_name *name = name_cache_find(path, &lookup);
    if (name && !name->exists && !(flags & O_CREAT)) {
        return note_absence(path, name->detail);
    }
    if ((*opened = open_ahead_take(path, flags))) {
        (*opened)->flags = kept_flags(flags);
        return 0;
    }
    if (name && opens_kept_file(name, flags)) {
        *opened = kept_open(name, kept_flags(flags));
        return *opened ? 0 : -ENFILE;
    }
    long result = open_through_fs(path, flags, mode, name, &lookup, opened);
    if (result == 0 && name && (*opened)->kind == KIND_FILE) {
        kept_note_open(*opened, name);
    }
    return result;
}
