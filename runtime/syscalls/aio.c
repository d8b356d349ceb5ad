/*
 * Linux AIO. io_submit carries each request out before it returns, as Linux does for a file without
 * O_DIRECT, and keeps the event for io_getevents. A context is a mapping of the runtime's.
 */
#include "clock.h"
#include "files/regular.h"
#include "process/interruption.h"
#include "requests.h"
#include "signals/signals.h"
#include "trace/trace.h"

#include <linux/aio_abi.h>
#include <linux/futex.h>

#include <sys/mman.h>
#include <sys/socket.h>

enum {
    MOST_EVENTS = 65536, /* Linux's default for aio-max-nr */
    FEWEST_EVENTS = 128, /* Linux rounds up too, and programs submit more than they asked for. */
    KNOWN_FLAGS = RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT,
};

/* Under memory_lock. */
struct context {
    /* A context's ID is its address. libaio looks here for a ring, finds none and makes the call.
     */
    char no_ring[32];
    struct context *next;
    int pid; /* A child has the memory, but not the context. */
    bool is_destroyed;
    uint32_t users; /* calls in progress, and one until it is destroyed */
    uint32_t waiters;
    _Atomic uint32_t changes; /* Waiters sleep on it. */
    uint32_t capacity;
    uint32_t promised; /* events that wait, and requests in progress */
    uint32_t first;
    uint32_t count;
    struct io_event events[];
};

static struct context *contexts RARELY_USED;

static size_t size_of_context(uint32_t capacity) {
    return sizeof(struct context) + capacity * sizeof(struct io_event);
}

static struct context *hold_context(guest_ptr id) {
    lock_acquire(&memory_lock);
    struct context *context = contexts;
    while (context && ((guest_ptr)context != id || context->is_destroyed ||
                       context->pid != current_process()->pid)) {
        context = context->next;
    }
    if (context) {
        context->users++;
    }
    lock_release(&memory_lock);
    return context;
}

static void release_context(struct context *const *held) {
    struct context *context = *held;
    lock_acquire(&memory_lock);
    if (context && --context->users == 0) {
        struct context **link = &contexts;
        while (*link != context) {
            link = &(*link)->next;
        }
        *link = context->next;
        host(SYS_munmap, context, size_of_context(context->capacity));
    }
    lock_release(&memory_lock);
}

#define HOLD_CONTEXT(name, id)                                                                     \
    __attribute__((cleanup(release_context))) struct context *(name) = hold_context(id)

static void wake_waiters(struct context *context) {
    context->changes++;
    if (context->waiters) {
        host(SYS_futex, &context->changes, FUTEX_WAKE_PRIVATE, INT_MAX);
    }
}

long sys_io_destroy(guest_ptr id) {
    HOLD_CONTEXT(context, id);
    if (!context) {
        return -EINVAL;
    }
    lock_acquire(&memory_lock);
    if (!context->is_destroyed) {
        context->is_destroyed = true;
        context->users--;
        wake_waiters(context);
    }
    lock_release(&memory_lock);
    return 0;
}

long sys_io_setup(unsigned count, guest_ptr id_address) {
    guest_ptr id;
    if (copy_in(&id, id_address, sizeof id) < 0) {
        return -EFAULT;
    }
    if (id || count == 0 || count > INT_MAX) {
        return -EINVAL;
    }
    if (count > MOST_EVENTS) {
        return -EAGAIN;
    }
    uint32_t capacity = 2 * count < FEWEST_EVENTS ? FEWEST_EVENTS : 2 * count;
    long address = host(SYS_mmap, 0, size_of_context(capacity), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (is_error(address)) {
        return address;
    }
    struct context *context = (struct context *)address;
    lock_acquire(&memory_lock);
    *context = (struct context){
        .next = contexts, .pid = current_process()->pid, .users = 1, .capacity = capacity};
    contexts = context;
    lock_release(&memory_lock);
    long result = copy_out(id_address, &address, sizeof address);
    if (result < 0) {
        sys_io_destroy((guest_ptr)address);
    }
    return result;
}

/* ---- Submitting ---- */

static bool is_read(const struct iocb *request) {
    return request->aio_lio_opcode == IOCB_CMD_PREAD || request->aio_lio_opcode == IOCB_CMD_PREADV;
}

static bool is_flush(const struct iocb *request) {
    return request->aio_lio_opcode == IOCB_CMD_FSYNC || request->aio_lio_opcode == IOCB_CMD_FDSYNC;
}

static long check_flush(const struct iocb *request, const struct description *file) {
    bool has_arguments =
        request->aio_buf || request->aio_offset || request->aio_nbytes || request->aio_rw_flags;
    return has_arguments || (file->kind != KIND_FILE && file->kind != KIND_DIRECTORY) ? -EINVAL : 0;
}

static long prepare_transfer(const struct iocb *request, const struct description *file,
                             struct transfer *transfer, struct segment segments[MAX_SEGMENTS]) {
    bool is_vector =
        request->aio_lio_opcode == IOCB_CMD_PREADV || request->aio_lio_opcode == IOCB_CMD_PWRITEV;
    if (request->aio_lio_opcode == IOCB_CMD_POLL) {
        return unsupported("IOCB_CMD_POLL", -EINVAL);
    }
    if (!is_vector && request->aio_lio_opcode > IOCB_CMD_PWRITE) {
        return -EINVAL;
    }
    /* A transfer on a file would never be told apart from one that has to wait for the disk. */
    if (request->aio_rw_flags & ~KNOWN_FLAGS ||
        (request->aio_rw_flags & RWF_NOWAIT && !file->endpoint)) {
        return -EOPNOTSUPP;
    }
    if (is_read(request) ? !is_readable(file) : !is_writable(file)) {
        return -EBADF;
    }
    if (request->aio_offset < 0 || file->kind == KIND_DIRECTORY) {
        return -EINVAL;
    }
    *transfer = transfer_of(request->aio_buf, request->aio_nbytes, 0);
    long result =
        is_vector ? transfer_of_vector(transfer, segments, request->aio_buf, request->aio_nbytes)
                  : 0;
    transfer->offset = request->aio_offset;
    transfer->flags = request->aio_rw_flags & RWF_NOWAIT ? MSG_DONTWAIT : 0;
    return result;
}

/* Where the file has no offset, Linux ignores the request's. */
static long move_bytes(const struct iocb *request, struct description *file,
                       struct transfer *transfer) {
    long (*move)(struct description *, struct transfer *) =
        is_read(request) ? file_read : file_write;
    long result = move(file, transfer);
    if (result == -ESPIPE) {
        transfer->offset = AT_CURRENT_OFFSET;
        result = move(file, transfer);
    }
    bool flushes = result > 0 && !is_read(request) && file->kind == KIND_FILE &&
                   request->aio_rw_flags & (RWF_DSYNC | RWF_SYNC);
    long flushed = flushes ? regular_sync(file, false) : 0;
    if (result <= -ERESTARTSYS && result >= -ERESTARTNOHAND) {
        return -EINTR;
    }
    return flushed < 0 ? flushed : result;
}

static bool promise_event(struct context *context) {
    lock_acquire(&memory_lock);
    bool has_room = context->promised < context->capacity;
    context->promised += has_room;
    lock_release(&memory_lock);
    return has_room;
}

static void complete(struct context *context, struct io_event event, struct description *counter) {
    static const uint64_t one = 1;
    lock_acquire(&memory_lock);
    context->events[(context->first + context->count++) % context->capacity] = event;
    wake_waiters(context);
    lock_release(&memory_lock);
    if (counter) {
        struct transfer transfer = transfer_of((guest_ptr)&one, sizeof one, AT_CURRENT_OFFSET);
        file_write(counter, &transfer);
    }
}

static long submit(struct context *context, guest_ptr address) {
    struct iocb request;
    struct segment segments[MAX_SEGMENTS];
    struct transfer transfer;
    if (copy_in(&request, address, sizeof request) < 0) {
        return -EFAULT;
    }
    if (request.aio_reserved2 || (int64_t)request.aio_nbytes < 0) {
        return -EINVAL;
    }
    bool counts = request.aio_flags & IOCB_FLAG_RESFD;
    AUTO_RELEASE struct description *file = description_hold((int)request.aio_fildes);
    AUTO_RELEASE struct description *counter =
        counts ? description_hold((int)request.aio_resfd) : NULL;
    if (!file || (counts && !counter)) {
        return -EBADF;
    }
    if (counter && counter->kind != KIND_EVENTFD) {
        return -EINVAL;
    }
    bool flushes = is_flush(&request);
    long result = flushes ? check_flush(&request, file)
                          : prepare_transfer(&request, file, &transfer, segments);
    if (result < 0 || !promise_event(context)) {
        return result < 0 ? result : -EAGAIN;
    }
    result = flushes ? regular_sync(file, false) : move_bytes(&request, file, &transfer);
    complete(context, (struct io_event){.data = request.aio_data, .obj = address, .res = result},
             counter);
    return 0;
}

long sys_io_submit(guest_ptr id, long count, guest_ptr requests) {
    HOLD_CONTEXT(context, id);
    if (!context || count < 0) {
        return -EINVAL;
    }
    for (long done = 0; done < count; done++) {
        guest_ptr request;
        long result = copy_in(&request, requests + (size_t)done * sizeof request, sizeof request);
        result = result < 0 ? result : submit(context, request);
        if (result < 0) {
            return done ? done : result;
        }
    }
    return count;
}

/* No request is left in progress to be cancelled. */
long sys_io_cancel(guest_ptr id, guest_ptr address) {
    (void)id;
    struct iocb request;
    return copy_in(&request, address, sizeof request) < 0 ? -EFAULT : -EINVAL;
}

/* ---- Collecting. These two have memory_lock. ---- */

static long take_events(struct context *context, guest_ptr events, long most, long *taken) {
    for (; *taken < most && context->count > 0; ++*taken) {
        const struct io_event *event = &context->events[context->first];
        if (copy_out(events + (size_t)*taken * sizeof *event, event, sizeof *event) < 0) {
            return -EFAULT;
        }
        context->first = (context->first + 1) % context->capacity;
        context->count--;
        context->promised--;
    }
    return context->is_destroyed ? -EINVAL : 0;
}

static long await_change(struct context *context, int64_t deadline) {
    uint32_t seen = context->changes;
    struct timespec time = timespec_from(deadline);
    context->waiters++;
    lock_release(&memory_lock);
    trace_before_waiting();
    long result =
        host_interruptible(SYS_futex, &context->changes, FUTEX_WAIT_BITSET_PRIVATE, seen,
                           deadline == NO_DEADLINE ? NULL : &time, 0, FUTEX_BITSET_MATCH_ANY);
    lock_acquire(&memory_lock);
    context->waiters--;
    return was_interrupted(result) && current_thread()->pending ? -EINTR : 0;
}

long sys_io_getevents(guest_ptr id, long fewest, long most, guest_ptr events, guest_ptr timeout) {
    int64_t nanos = timeout ? read_timespec(timeout) : NO_DEADLINE;
    HOLD_CONTEXT(context, id);
    if (nanos < 0 || !context || fewest < 0 || fewest > most) {
        return nanos < 0 ? nanos : -EINVAL;
    }
    int64_t deadline = deadline_of_call(nanos);
    long taken = 0;
    lock_acquire(&memory_lock);
    long result = take_events(context, events, most, &taken);
    while (result == 0 && taken < fewest && time_until(deadline) > 0) {
        result = await_change(context, deadline);
        result = result < 0 ? result : take_events(context, events, most, &taken);
    }
    lock_release(&memory_lock);
    return taken ? taken : result;
}

long sys_io_pgetevents(guest_ptr id, long fewest, long most, guest_ptr events, guest_ptr timeout,
                       guest_ptr mask_argument) {
    struct segment mask = {0};
    if (mask_argument && copy_in(&mask, mask_argument, sizeof mask) < 0) {
        return -EFAULT;
    }
    long result = signals_use_temporary_mask(mask.address, mask.size);
    result = result < 0 ? result : sys_io_getevents(id, fewest, most, events, timeout);
    return result == 0 && current_thread()->pending ? -EINTR : result;
}
