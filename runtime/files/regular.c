#include "files/regular.h"

#include "files/hot_reads.h"
#include "files/kept.h"
#include "files/porter.h"
#include "net/listing.h"
#include "patcher.h"
#include "signals/signals.h"
#include "stubs.h"
#include "text.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    /* Getting a descriptor costs about as much as this many requests. */
    TRANSFERS_BEFORE_DIRECT = 4,
};

static uint64_t size_limit(void) {
    return current_process()->record->limits[RLIMIT_FSIZE].rlim_cur;
}

static long size_of(struct description *description) {
    struct file_status status;
    long result = file_status(description, &status);
    return result < 0 ? result : (long)status.size;
}

static long refuse_size(void) {
    signal_raise(SIGXFSZ);
    return -EFBIG;
}

long regular_check_new_size(struct description *description, uint64_t size) {
    return size > size_limit() && (int64_t)size > size_of(description) ? refuse_size() : 0;
}

/* The kernel holds the process's own writes to its limit. This is for those that fs makes. */
static long room_for_write(struct description *description, int64_t offset, size_t size) {
    if (size_limit() == RLIM_INFINITY || size == 0) {
        return (long)size;
    }
    long start = description->flags & O_APPEND ? size_of(description) : offset;
    if (start < 0) {
        return start;
    }
    return (uint64_t)start < size_limit() ? (long)smaller(size, size_limit() - (uint64_t)start)
                                          : refuse_size();
}

static int descriptor_for(struct description *description, size_t size) {
    if (description->kept) {
        return kept_descriptor(description); /* It is about to be mapped. */
    }
    int fd = direct_cached(description);
    if (fd || !description->direct) {
        return fd;
    }
    if (size <= REQUEST_BUFFER_SIZE && description->service_transfers < TRANSFERS_BEFORE_DIRECT) {
        description->service_transfers++;
        return 0;
    }
    return direct_open(description);
}

long regular_read_direct(struct description *description, int fd, struct segment part,
                         int64_t offset) {
    if (!description->kept && hot_read(description, part.address, part.size, offset)) {
        return (long)part.size;
    }
    return porter_transfer(description, SYS_pread64, fd, part, offset);
}

void regular_note_ahead(const struct description *description, int64_t offset, const char *bytes,
                        size_t size) {
    current_thread()->ahead = (struct read_ahead){
        index_of(description),        description->generation, offset, bytes, size,
        current_thread()->buffer_uses};
}

/* Returns how many bytes it has served from what came with an earlier reply, or -EFAULT. */
static long read_from_ahead(const struct description *description, struct transfer *transfer,
                            int64_t offset) {
    const struct read_ahead *ahead = &current_thread()->ahead;
    uint64_t skipped = (uint64_t)(offset - ahead->offset);
    if (ahead->description != index_of(description) ||
        ahead->generation != description->generation ||
        ahead->buffer_use != current_thread()->buffer_uses || skipped >= ahead->size) {
        return 0;
    }
    size_t size = smaller(transfer->left, ahead->size - skipped);
    return transfer_store(transfer, ahead->bytes + skipped, size) < 0 ? -EFAULT : (long)size;
}

static long read_through_fs(const struct description *description, struct transfer *transfer,
                            int64_t offset, size_t wanted) {
    bool reads_ahead = description->is_fixed && wanted < READ_AHEAD_SIZE;
    long size =
        fs_read(handle_of(description), reads_ahead ? READ_AHEAD_SIZE : (int64_t)wanted, offset);
    const char *bytes = request_buffer();
    if (size <= 0) {
        return size;
    }
    if (reads_ahead) {
        regular_note_ahead(description, offset, bytes, (size_t)size);
    }
    size = (long)smaller((size_t)size, wanted);
    return transfer_store(transfer, bytes, (size_t)size) < 0 ? -EFAULT : size;
}

static long read_at(struct description *description, struct transfer *transfer, int64_t offset) {
    if (is_socket_table(description)) {
        return socket_table_read(description, transfer, offset);
    }
    if (description->is_fixed) {
        long served = read_from_ahead(description, transfer, offset);
        offset += served;
        if (served < 0 || transfer->left == 0 ||
            (uint64_t)offset >= fixed_file_of(description)->status.size) {
            return transfer_result(transfer, served);
        }
    }
    int fd = descriptor_for(description, transfer->left);
    long result = 0;
    for (size_t wanted = 0; transfer->left > 0 && (size_t)result == wanted; offset += result) {
        if (fd) {
            struct segment part = transfer_peek(transfer);
            wanted = part.size;
            result = regular_read_direct(description, fd, part, offset);
            transfer_advance(transfer, result > 0 ? (size_t)result : 0);
        } else {
            wanted = smaller(transfer->left, REQUEST_BUFFER_SIZE);
            result = read_through_fs(description, transfer, offset, wanted);
        }
    }
    return transfer_result(transfer, result);
}

static long write_at(struct description *description, struct transfer *transfer, int64_t offset) {
    int fd = descriptor_for(description, transfer->left);
    long room = fd ? (long)transfer->left : room_for_write(description, offset, transfer->left);
    if (room < 0) {
        return room;
    }
    long result = 0;
    for (size_t wanted = 0; room > 0 && (size_t)result == wanted; offset += result) {
        if (fd) {
            struct segment part = transfer_gather(transfer);
            wanted = part.size;
            result = porter_transfer(description, SYS_pwrite64, fd, part, offset);
        } else {
            struct transfer ahead = *transfer;
            wanted = smaller((size_t)room, REQUEST_BUFFER_SIZE);
            result = transfer_load(&ahead, request_buffer(), wanted);
            result =
                result < 0 ? result : fs_write(handle_of(description), (int64_t)wanted, offset);
        }
        transfer_advance(transfer, result > 0 ? (size_t)result : 0);
        room -= result;
    }
    return transfer_result(transfer, result);
}

/* Returns whether it took the lock, which nobody else could want for an unshared description. */
static bool lock_offset(struct description *description) {
    bool shared_offset = description->references > 1 || current_process()->threaded;
    if (shared_offset) {
        lock_acquire(&description->offset_lock);
    }
    return shared_offset;
}

static long unlock_offset(struct description *description, bool locked, long result) {
    if (locked) {
        lock_release(&description->offset_lock);
    }
    return result;
}

static int64_t current_offset(struct description *description) {
    if (description->offset_is_end) {
        long size = size_of(description);
        description->offset = size < 0 ? description->offset : size;
        description->offset_is_end = false;
    }
    return description->offset;
}

static long regular_read(struct description *description, struct transfer *transfer) {
    if (transfer->offset != AT_CURRENT_OFFSET) {
        return read_at(description, transfer, transfer->offset);
    }
    bool locked = lock_offset(description);
    long result = read_at(description, transfer, current_offset(description));
    description->offset += result > 0 ? result : 0;
    return unlock_offset(description, locked, result);
}

/* Under O_APPEND the kernel ignores the offset, which keeps appends atomic among processes. */
static long regular_write(struct description *description, struct transfer *transfer) {
    if (transfer->offset != AT_CURRENT_OFFSET) {
        return write_at(description, transfer, transfer->offset);
    }
    bool appends = description->flags & O_APPEND;
    bool locked = lock_offset(description);
    long result = write_at(description, transfer, appends ? 0 : current_offset(description));
    if (result > 0) {
        description->offset += result;
        description->offset_is_end = appends;
    }
    return unlock_offset(description, locked, result);
}

const struct file_operations regular_operations = {.read = regular_read, .write = regular_write};

static long new_offset(struct description *description, int64_t offset, int whence) {
    long base = 0;
    if (whence == SEEK_DATA || whence == SEEK_HOLE) {
        return fs_seek_data(handle_of(description), offset, whence);
    }
    if (whence == SEEK_CUR) {
        base = current_offset(description);
    } else if (whence == SEEK_END) {
        base = size_of(description);
    } else if (whence != SEEK_SET) {
        return -EINVAL;
    }
    if (base < 0) {
        return base;
    }
    return __builtin_add_overflow(base, offset, &offset) || offset < 0 ? -EINVAL : offset;
}

long regular_seek(struct description *description, int64_t offset, int whence) {
    bool locked = lock_offset(description);
    long result = new_offset(description, offset, whence);
    if (result >= 0) {
        description->offset = result;
        description->offset_is_end = false;
        description->is_listed &= description->kind != KIND_DIRECTORY;
    }
    return unlock_offset(description, locked, result);
}

long regular_read_at(struct description *description, void *bytes, size_t size, int64_t offset) {
    struct transfer transfer = transfer_of((guest_ptr)bytes, size, offset);
    return read_at(description, &transfer, offset);
}

long regular_create_in_memory(const char *name, bool can_be_sealed, int64_t size,
                              struct description **created) {
    *created = description_create(KIND_FILE, O_RDWR | LARGE_FILE_FLAG);
    if (!*created) {
        return -ENFILE;
    }
    (*created)->direct = true;
    memcpy(request_buffer(), name, strlen(name) + 1);
    return fs_create_memory_file(index_of(*created), can_be_sealed, size);
}

/* Without a descriptor, a private mapping is a copy. A shared one cannot be kept coherent. */
static long map_copy(struct description *description, uintptr_t address, size_t size,
                     int protection, int flags, int64_t offset) {
    if ((flags & MAP_TYPE) != MAP_PRIVATE) {
        return unsupported("shared mappings of files that are not `access: direct`", -ENODEV);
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

long regular_sync_mappings(void) {
    return shares_a_volumes_file ? fs_sync_mappings() : 0;
}

/* A file on a volume has a descriptor only to be mapped. Its reads and writes stay with fs. */
static long map_indirect(struct description *description, uintptr_t address, size_t size,
                         int protection, int flags, int64_t offset) {
    lock_acquire(&memory_lock); /* A fork must not inherit the descriptor. */
    long fd = -EAGAIN;
    while (fd == -EAGAIN) {
        fd = fs_hand_in(handle_of(description), false);
    }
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

static long map_regular(struct description *description, uintptr_t address, size_t size,
                        int protection, int flags, int64_t offset) {
    kept_consider(description);
    int fd = direct_open(description);
    long start = fd ? host(SYS_mmap, address, size, protection, flags, fd, offset)
                    : map_indirect(description, address, size, protection, flags, offset);
    if (!is_error(start) && protection == (PROT_READ | PROT_EXEC) &&
        (flags & MAP_TYPE) == MAP_PRIVATE) {
        patcher_add_code((uintptr_t)start, page_ceiling(size));
    }
    return start;
}

long file_map(struct description *description, uintptr_t address, size_t size, int protection,
              int flags, int64_t offset) {
    if (offset % PAGE_BYTES != 0 || size == 0) {
        return -EINVAL;
    }
    if (!is_readable(description)) {
        return -EACCES;
    }
    /* Fs hands in no descriptor for a reopened stream, and the stream's own maps the same file. */
    if (description->kind == KIND_FILE && description->reopens) {
        bool writes = (flags & MAP_TYPE) != MAP_PRIVATE && protection & PROT_WRITE;
        return writes && !is_writable(description) ? -EACCES
                                                   : host(SYS_mmap, address, size, protection,
                                                          flags, description->reopens - 1, offset);
    }
    if (description->kind == KIND_FILE) {
        return map_regular(description, address, size, protection, flags, offset);
    }
    if (description->kind == KIND_STREAM) {
        return host(SYS_mmap, address, size, protection, flags, description->device, offset);
    }
    if (description->kind == KIND_DEVICE && description->device == DEVICE_ZERO) {
        return host(SYS_mmap, address, size, protection, flags | MAP_ANONYMOUS, -1, 0);
    }
    return -ENODEV;
}
