/* Calls about descriptors and their flags. */
#include "files/asynchronous.h"
#include "files/leases.h"
#include "files/range_locks.h"
#include "files/regular.h"
#include "files/stream.h"
#include "net/interfaces.h"
#include "net/sockets.h"
#include "net/switched.h"
#include "net/urgent.h"
#include "random.h"
#include "stubs.h"
#include "terminals/terminals.h"
#include "tree/private/contents.h"

#include <linux/close_range.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    CHANGEABLE_FLAGS = O_APPEND | O_NONBLOCK | O_NOATIME,
    DUPFD_QUERY = 1027, /* These two commands of fcntl are newer than the C library. */
    CREATED_QUERY = 1028,
};

static long flush(int fd) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    return description ? regular_flush(description) : 0;
}

/* Some file systems report a failed write only now. The descriptor is closed all the same. */
long sys_close(int fd) {
    struct thread *thread = current_thread();
    thread->close_error = (int)flush(fd);
    long result = descriptor_close(fd);
    return result < 0 ? result : thread->close_error;
}

static long set_close_on_exec(int fd, bool enabled) {
    _Atomic uint32_t *entry = &current_process()->table->entries[ANCHOR_COUNT + fd];
    uint32_t old = atomic_load(entry);
    while (old &&
           !atomic_compare_exchange_strong(
               entry, &old, (old & ENTRY_DESCRIPTION) | (enabled ? ENTRY_CLOSE_ON_EXEC : 0))) {
    }
    return old ? 0 : -EBADF;
}

long sys_close_range(unsigned first, unsigned last, unsigned flags) {
    if (first > last || flags & ~(CLOSE_RANGE_CLOEXEC | CLOSE_RANGE_UNSHARE)) {
        return -EINVAL;
    }
    if (flags & CLOSE_RANGE_UNSHARE && current_process()->threaded) {
        return unsupported("CLOSE_RANGE_UNSHARE in a process with threads", -EINVAL);
    }
    struct descriptor_table *table = current_process()->table;
    for (unsigned fd = first; fd <= last && fd < atomic_load(&table->extent); fd++) {
        if (flags & CLOSE_RANGE_CLOEXEC) {
            set_close_on_exec((int)fd, true);
        } else if (atomic_load(&table->entries[ANCHOR_COUNT + fd])) {
            descriptor_close((int)fd);
        }
    }
    return 0;
}

long sys_dup(int fd) {
    AUTO_RELEASE struct description *description = description_hold_any(fd);
    return description ? descriptor_install(description, false, 0) : -EBADF;
}

long sys_dup3(int fd, int new_fd, int flags) {
    if (flags & ~O_CLOEXEC || fd == new_fd) {
        return -EINVAL;
    }
    AUTO_RELEASE struct description *description = description_hold_any(fd);
    if (!description || (unsigned)new_fd >= descriptor_limit()) {
        return -EBADF;
    }
    descriptor_replace(ANCHOR_COUNT + (uint32_t)new_fd, description, flags & O_CLOEXEC);
    return new_fd;
}

long sys_dup2(int fd, int new_fd) {
    if (fd != new_fd) {
        return sys_dup3(fd, new_fd, 0);
    }
    AUTO_RELEASE struct description *description = description_hold_any(fd);
    return description ? fd : -EBADF;
}

static long set_flags(struct description *description, int fd, uint32_t flags) {
    uint32_t changed = atomic_load(&description->flags) ^ flags;
    if (changed & O_DIRECT) {
        return unsupported("changing O_DIRECT with F_SETFL", -EINVAL);
    }
    if (changed & O_ASYNC && description->endpoint) {
        asynchronous_switch(description, fd);
    }
    if (changed & O_APPEND && description->kind == KIND_FILE && !description->node &&
        is_writable(description)) {
        regular_seek(description, 0,
                     SEEK_CUR); /* Settles where the appends have left the offset. */
        long result = fs_set_append(index_of(description), flags & O_APPEND);
        if (result < 0) {
            return result;
        }
    }
    atomic_fetch_xor(&description->flags, changed & CHANGEABLE_FLAGS);
    return 0;
}

static bool is_pipe(const struct description *description) {
    return description->kind == KIND_PIPE || description->kind == KIND_FIFO;
}

static long resize_pipe(const struct description *pipe, unsigned size) {
    uint32_t reader = pipe->endpoint & ~1U;
    uint32_t capacity = PAGE_BYTES;
    if (size > RING_SIZE) {
        return size > 1U << 31 ? -EINVAL : -EPERM; /* as beyond Linux's pipe-max-size */
    }
    while (capacity < size) {
        capacity *= 2;
    }
    if (ring_used(reader) > capacity) {
        return -EBUSY;
    }
    end_at(reader)->capacity = capacity;
    endpoint_raise_now(pipe->kind == KIND_FIFO ? reader : peer_of(reader));
    return capacity;
}

static long control_open_file(struct description *description, int fd, int command,
                              uint64_t argument) {
    switch (command) {
    case F_SETFL:
        return set_flags(description, fd, (uint32_t)argument);
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return range_locks_control(description, command, argument);
    case F_GETPIPE_SZ:
        if (description->kind == KIND_STREAM) {
            return stream_pipe_size(description, 0);
        }
        return is_pipe(description) ? (long)end_at(description->endpoint & ~1U)->capacity : -EBADF;
    case F_SETPIPE_SZ:
        if (description->kind == KIND_STREAM) {
            return stream_pipe_size(description, (unsigned)argument);
        }
        return is_pipe(description) ? resize_pipe(description, (unsigned)argument) : -EBADF;
    case F_ADD_SEALS:
    case F_GET_SEALS:
        if (command == F_ADD_SEALS && !is_writable(description)) {
            return -EPERM;
        }
        if (description->kind == KIND_FILE && description->node) {
            return contents_seal(description, command == F_ADD_SEALS, (int)argument);
        }
        return description->kind == KIND_FILE
                   ? fs_seal(handle_of(description), command == F_ADD_SEALS, (int)argument)
                   : -EINVAL;
    case F_SETOWN:
    case F_GETOWN:
    case F_SETOWN_EX:
    case F_GETOWN_EX:
    case F_SETSIG:
    case F_GETSIG:
        return asynchronous_control(description, command, argument);
    case F_GETLEASE:
        return lease_get(description);
    case F_SETLEASE:
        return lease_set(description, fd, (int)argument);
    case F_NOTIFY:
        /* Without events this only ends a watch, of which there can be none. */
        return (uint32_t)argument & ~DN_MULTISHOT ? unsupported("F_NOTIFY", -EINVAL) : 0;
    default:
        return -EINVAL;
    }
}

static long is_duplicate(const struct description *description, int other_fd) {
    AUTO_RELEASE struct description *other = description_hold_any(other_fd);
    return other ? other == description : -EBADF;
}

long sys_fcntl(int fd, int command, uint64_t argument) {
    AUTO_RELEASE struct description *description = description_hold_any(fd);
    if (!description) {
        return -EBADF;
    }
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return (unsigned)argument >= descriptor_limit()
                   ? -EINVAL
                   : descriptor_install(description, command == F_DUPFD_CLOEXEC,
                                        (unsigned)argument);
    case F_GETFD:
        return current_process()->table->entries[ANCHOR_COUNT + fd] & ENTRY_CLOSE_ON_EXEC
                   ? FD_CLOEXEC
                   : 0;
    case F_SETFD:
        return set_close_on_exec(fd, argument & FD_CLOEXEC);
    case F_GETFL:
        return atomic_load(&description->flags);
    case DUPFD_QUERY:
        return is_duplicate(description, (int)argument);
    case CREATED_QUERY:
        return description->kind == KIND_FILE && open_file_of(description)->is_new;
    default:
        return description->kind == KIND_PATH
                   ? -EBADF
                   : control_open_file(description, fd, command, argument);
    }
}

long sys_flock(int fd, int operation) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    return description ? whole_file_lock(description, operation) : -EBADF;
}

static long unread_bytes(struct description *description) {
    struct file_status status;
    switch (description->kind) {
    case KIND_FIFO:
    case KIND_PIPE:
        return ring_used(description->endpoint & ~1U);
    case KIND_SOCKET:
        if (socket_at(description->endpoint)->settings.type != SOCK_STREAM) {
            return record_next_size(description->endpoint);
        }
        return socket_at(description->endpoint)->state == SOCKET_LISTENING
                   ? -EINVAL
                   : (long)urgent_count_ordinary(description->endpoint);
    case KIND_WATCHER:
        return fs_read_events(index_of(description), 0);
    case KIND_FILE:
        return file_status(description, &status) < 0
                   ? -EIO
                   : (long)status.size -
                         (long)smaller(status.size, (size_t)regular_seek(description, 0, SEEK_CUR));
    default:
        return -ENOTTY;
    }
}

static long store_count(guest_ptr address, long count) {
    int value = (int)count;
    return count < 0 ? count : copy_out(address, &value, sizeof value);
}

long sys_ioctl(int fd, unsigned command, guest_ptr argument) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    int enabled;
    if (!description) {
        return -EBADF;
    }
    if (command == FIOCLEX || command == FIONCLEX) {
        return set_close_on_exec(fd, command == FIOCLEX);
    }
    if (command == FIONBIO || command == FIOASYNC) {
        uint32_t flag = command == FIONBIO ? O_NONBLOCK : O_ASYNC;
        uint32_t flags = atomic_load(&description->flags) & ~flag;
        return copy_in(&enabled, argument, sizeof enabled) < 0
                   ? -EFAULT
                   : set_flags(description, fd, flags | (enabled ? flag : 0));
    }
    if (is_terminal(description)) {
        return terminal_control(description, command, argument);
    }
    if (command == RNDGETENTCNT && description->kind == KIND_DEVICE &&
        description->device == DEVICE_RANDOM) {
        return store_count(argument, ENTROPY_BITS);
    }
    if (description->kind == KIND_STREAM) {
        return command == FIONREAD ? stream_count_input(description, argument) : -ENOTTY;
    }
    if ((command == FIONREAD || command == TIOCOUTQ) && is_switched(description)) {
        return switched_count(description, command, argument);
    }
    if (command == TIOCOUTQ && description->kind == KIND_SOCKET) {
        return store_count(argument, ring_used(peer_of(description->endpoint)));
    }
    if (command == SIOCATMARK && description->kind == KIND_SOCKET) {
        return store_count(argument, socket_is_at_mark(description));
    }
    if (command != FIONREAD && description->kind == KIND_SOCKET) {
        return interface_control(command, argument);
    }
    return command == FIONREAD ? store_count(argument, unread_bytes(description)) : -ENOTTY;
}
