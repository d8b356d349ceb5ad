#include "files/mapping.h"

#include "files/direct.h"
#include "files/regular.h"
#include "patching/patcher.h"
#include "stubs.h"
#include "tree/host/kept.h"
#include "tree/host/recent.h"
#include "tree/private/contents.h"

#include <sys/mman.h>

/* Without a descriptor, a private mapping is a copy. A shared one cannot be kept coherent. */
static long map_copy(struct description *description, uintptr_t address, size_t size,
                     int protection, int flags, int64_t offset) {
    if ((flags & MAP_TYPE) != MAP_PRIVATE) {
        return unsupported_until(REMEDY_DIRECT_ACCESS,
                                 "MAP_SHARED of a file that is not `access: direct`", -ENODEV);
    }
    long start =
        host(SYS_mmap, address, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    if (is_error(start)) {
        return start;
    }
    long result = 0;
    for (size_t done = 0; done < page_ceiling(size); done += (size_t)result) {
        result = regular_read_at(description, (char *)start + done, page_ceiling(size) - done,
                                 offset + (int64_t)done);
        if (result <= 0) {
            break;
        }
    }
    result = result < 0 ? result : host(SYS_mprotect, start, size, protection);
    if (result < 0) {
        host(SYS_munmap, start, size);
    }
    return result < 0 ? result : start;
}

/* Fork keeps this with the mappings, and exec drops both. */
static bool shares_a_volumes_file;

long mapping_sync(void) {
    return shares_a_volumes_file ? fs_sync_mappings() : 0;
}

/* A file on a volume has a descriptor only to be mapped. Its reads and writes stay with fs. */
static long map_indirect(struct description *description, uintptr_t address, size_t size,
                         int protection, int flags, int64_t offset) {
    lock_acquire(&memory_lock); /* A fork must not inherit the descriptor. */
    long fd = request_descriptor(handle_of(description), false);
    long start = fd;
    if (fd > 0) {
        start = host(SYS_mmap, address, size, protection, flags, fd, offset);
        host(SYS_close, fd);
        shares_a_volumes_file |= (flags & MAP_TYPE) != MAP_PRIVATE && is_writable(description);
    }
    lock_release(&memory_lock);
    return fd > 0 || fd == -ENOMEM
               ? start
               : map_copy(description, address, size, protection, flags, offset);
}

/* The host's file that has the description's bytes, or NULL. */
static struct description *host_file_of(struct description *description) {
    struct description *file = description;
    if (description->node && contents_for_mapping(description, false, NO_COPY, &file) < 0) {
        return NULL;
    }
    return file;
}

void mapping_prepare(struct description *description) {
    struct description *file = host_file_of(description);
    if (file) {
        kept_consider(file);
        direct_open(file);
    }
}

static long map_hosts(struct description *description, uintptr_t address, size_t size,
                      int protection, int flags, int64_t offset) {
    if (description->is_fixed) {
        kept_consider(description);
    }
    int fd = direct_open(description);
    return fd ? host(SYS_mmap, address, size, protection, flags, fd, offset)
              : map_indirect(description, address, size, protection, flags, offset);
}

/* Whatever the description may do, the descriptor of a memfd can write. */
static long map_private(struct description *description, uintptr_t address, size_t size,
                        int protection, int flags, int64_t offset) {
    bool is_shared = (flags & MAP_TYPE) != MAP_PRIVATE;
    if (is_shared && protection & PROT_WRITE && !is_writable(description)) {
        return -EACCES;
    }
    /* A copy has no name, for those who look their code up in /proc. */
    bool is_code = protection & PROT_EXEC || flags & MAP_DENYWRITE;
    struct description *contents;
    long result = contents_for_mapping(description, is_shared,
                                       is_code ? NO_COPY : (uint64_t)offset + size, &contents);
    if (result < 0) {
        return result;
    }
    return contents ? map_hosts(contents, address, size, protection, flags, offset)
                    : map_copy(description, address, size, protection, flags, offset);
}

static long map_regular(struct description *description, uintptr_t address, size_t size,
                        int protection, int flags, int64_t offset) {
    long start = (description->node ? map_private : map_hosts)(description, address, size,
                                                               protection, flags, offset);
    if (!is_error(start) && protection == (PROT_READ | PROT_EXEC) &&
        (flags & MAP_TYPE) == MAP_PRIVATE) {
        const struct description *file = host_file_of(description);
        patcher_add_code((uintptr_t)start, page_ceiling(size),
                         file && file->is_fixed ? &open_file_of(file)->status : NULL, offset);
    }
    return start;
}

long file_map(struct description *description, uintptr_t address, size_t size, int protection,
              int flags, int64_t offset) {
    int type = flags & MAP_TYPE;
    bool has_type = type == MAP_PRIVATE || type == MAP_SHARED || type == MAP_SHARED_VALIDATE;
    if (offset % PAGE_BYTES != 0 || size == 0 || !has_type) {
        return -EINVAL;
    }
    if (!is_readable(description)) {
        return -EACCES;
    }
    if ((flags & MAP_TYPE) != MAP_PRIVATE && !description->is_fixed) {
        recent_note_shared_memory();
    }
    /* Fs hands in no descriptor for a reopened stream, and the stream's own maps the same file. */
    if (description->kind == KIND_FILE && description->reopens) {
        bool writes = (flags & MAP_TYPE) != MAP_PRIVATE && protection & PROT_WRITE;
        int fd = guest_descriptor_of_stream(description->reopens - 1);
        return writes && !is_writable(description)
                   ? -EACCES
                   : host(SYS_mmap, address, size, protection, flags, fd, offset);
    }
    if (description->kind == KIND_FILE) {
        return map_regular(description, address, size, protection, flags, offset);
    }
    if (description->kind == KIND_STREAM) {
        int fd = guest_descriptor_of_stream(description->device);
        return host(SYS_mmap, address, size, protection, flags, fd, offset);
    }
    if (description->kind == KIND_DEVICE && description->device == DEVICE_ZERO) {
        return host(SYS_mmap, address, size, protection, flags | MAP_ANONYMOUS, -1, 0);
    }
    return -ENODEV;
}
