#include "files/paths.h"

#include "files/ends.h"
#include "files/fifo.h"
#include "files/name_cache.h"
#include "files/stream.h"
#include "files/unmounted.h"
#include "stubs.h"
#include "terminals/terminals.h"
#include "text.h"
#include <linux/openat2.h>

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
    return path->base ? index_of(path->base) : 0;
}

int64_t path_prepare(const struct path *path) {
    return put_text(path, 0);
}

int64_t path_prepare_second(const struct path *path, size_t first_length) {
    return put_text(path, first_length + 1);
}

static long note_result(const struct path *path, long result, uint32_t detail) {
    if (result == -ENOENT && detail & FS_DETAIL_UNMOUNTED) {
        unmounted_remember(path->text);
    }
    return result;
}

long path_status(const struct path *path, int flags, struct file_status *status) {
    if (path->length == 0) {
        return file_status(path->base, status);
    }
    struct lookup lookup = {.follows = !(flags & AT_SYMLINK_NOFOLLOW)};
    if (!name_cache_find(path, &lookup)) {
        lookup.result = fs_stat(path_prepare(path), flags);
        lookup.detail = reply_detail();
        lookup.status = *(const struct file_status *)request_buffer();
        if (lookup.result == -FS_REDIRECT) {
            AUTO_RELEASE struct description *target = description_hold_index(lookup.detail);
            return target ? file_status(target, status) : -ENOENT;
        }
        name_cache_add(path, &lookup);
    }
    *status = lookup.status;
    return note_result(path, lookup.result, lookup.detail);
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
    tables_lock();
    if (result == -ENXIO && target->kind == KIND_TERMINAL) {
        result = terminal_open(target->device, target->object, kept_flags(flags) & ~O_PATH, false,
                               opened);
    } else if (result == -ENXIO && target->kind == KIND_PIPE) {
        result = reopen_pipe(target->endpoint, flags, opened);
    } else if (result == -ENXIO && target->kind == KIND_STREAM) {
        *opened = stream_open(target->device, kept_flags(flags) & ~O_PATH);
        result = *opened ? 0 : -ENFILE;
    }
    tables_unlock();
    return result;
}

static void apply_reply(struct description *description, struct open_reply reply) {
    static const uint8_t kinds[] = {
        [OPENED_FILE] = KIND_FILE, [OPENED_DIRECTORY] = KIND_DIRECTORY,
        [OPENED_PATH] = KIND_PATH, [OPENED_DEVICE] = KIND_DEVICE,
        [OPENED_FIFO] = KIND_PATH, /* until it has its endpoint */
    };
    description->kind = kinds[reply.kind % sizeof kinds];
    description->device = reply.device;
    description->direct = reply.direct;
}

long path_open(const struct path *path, int flags, mode_t mode, struct description **opened) {
    struct lookup lookup = {.follows = !(flags & O_NOFOLLOW)};
    if (!(flags & O_CREAT) && !path->restrictions && name_cache_find(path, &lookup) &&
        lookup.result < 0) {
        return note_result(path, lookup.result, lookup.detail);
    }
    struct description *description = description_create(KIND_PATH, kept_flags(flags));
    if (!description) {
        return -ENFILE;
    }
    mode &= ~current_process()->record->umask;
    lookup.result =
        fs_open(path_prepare(path), flags, mode, index_of(description), path->restrictions);
    lookup.detail = reply_detail();
    struct open_reply reply = *(const struct open_reply *)request_buffer();
    bool names_terminal = reply.kind == OPENED_DEVICE && reply.device >= DEVICE_TERMINAL;
    if (lookup.result == 0 && !names_terminal) {
        apply_reply(description, reply);
        *opened = description; /* Held even if a FIFO fails to open: the caller releases it. */
        return reply.kind == OPENED_FIFO ? fifo_open(description, reply.fifo) : 0;
    }
    description_release(&description);
    if (lookup.result == 0) {
        return terminal_open(reply.device, reply.terminal, kept_flags(flags), !(flags & O_NOCTTY),
                             opened);
    }
    if (lookup.result == -FS_REDIRECT) {
        return reopen(lookup.detail, flags, opened);
    }
    if (flags & O_CREAT || path->restrictions) {
        return lookup
            .result; /* fs has reported the first, and the second holds for this call alone. */
    }
    name_cache_add(path, &lookup);
    return note_result(path, lookup.result, lookup.detail);
}
