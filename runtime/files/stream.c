#include "files/stream.h"

#include "files/ends.h"
#include "files/late_close.h"
#include "files/stream_copies.h"
#include "stubs.h"
#include "terminals/terminals.h"
#include "text.h"
#include "trace/trace.h"
#include "wait.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <poll.h>

static const struct boot_stream *host_side(const struct description *description) {
    return &shared->boot.streams[description->device];
}

static int host_number(const struct description *description) {
    return guest_descriptor_of_stream(description->device);
}

struct description *stream_open(uint32_t stream, uint32_t flags) {
    tables_lock();
    struct description *description = description_create(KIND_STREAM, flags);
    if (description) {
        description->device = (uint8_t)stream;
        description->endpoint = FIRST_STREAM_ENDPOINT + 2 * stream;
        end_at(description->endpoint)->descriptions++;
    }
    tables_unlock();
    return description;
}

/* The directions of both, as an access mode, or -1 if they have none in common. */
static int common_access(int first, int second) {
    if (first == O_RDWR || first == second) {
        return second;
    }
    return second == O_RDWR ? first : -1;
}

static long reopen_file(uint32_t stream, uint32_t flags, struct description **opened) {
    struct description *description = description_create(KIND_PATH, flags & ~O_TRUNC);
    if (!description) {
        return -ENFILE;
    }
    long result = fs_reopen_stream(stream, flags, index_of(description));
    if (result < 0) {
        description_release(&description);
        return result;
    }
    description->reopens = stream + 1;
    description->kind = KIND_FILE;
    *opened = description;
    return 0;
}

long stream_reopen(uint32_t index, uint32_t flags, struct description **opened) {
    uint32_t stream = description_at(index)->device % MAX_CALLER_STREAMS;
    const struct boot_stream *host = &shared->boot.streams[stream];
    int access = common_access((int)flags & O_ACCMODE, host->flags & O_ACCMODE);
    bool is_file = S_ISREG(host->status.mode);
    if (flags & O_PATH) {
        access = host->flags & O_ACCMODE;
    } else if (access < 0 || (is_file && flags & O_TRUNC && !(host->flags & O_ACCMODE))) {
        return -EACCES;
    }
    flags = (flags & ~(O_ACCMODE | O_PATH)) | (uint32_t)access;
    /* Fs refuses a file that the caller appends to, and one that only the caller could open. */
    long result = is_file ? reopen_file(stream, flags, opened) : -EACCES;
    if (result != -EACCES) {
        return result;
    }
    tables_lock(); /* A stream whose last description has gone stays closed. */
    result = end_at(FIRST_STREAM_ENDPOINT + 2 * stream)->descriptions > 0 ? -ENFILE : -ENOENT;
    *opened = result == -ENFILE ? stream_open(stream, flags & ~O_TRUNC) : NULL;
    tables_unlock();
    return *opened ? 0 : result;
}

int stream_find_terminal(void) {
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        const struct boot_stream *candidate = &shared->boot.streams[stream];
        if (candidate->terminal && (candidate->flags & O_ACCMODE) == O_RDWR) {
            return stream;
        }
    }
    return -1;
}

static uint32_t poll_host(struct description *description, uint32_t wanted) {
    if (S_ISREG(host_side(description)->status.mode)) {
        return POLLIN | POLLOUT;
    }
    long events = core_poll_stream(description->device, wanted);
    return events < 0 ? POLLERR : (uint32_t)events;
}

static uint32_t stream_poll(struct description *description, uint32_t wanted) {
    return poll_host(description, wanted) | (ring_used(description->endpoint) > 0 ? POLLIN : 0);
}

struct readiness {
    struct description *description;
    uint32_t event;
};

static long check_ready(void *context) {
    const struct readiness *wanted = context;
    uint32_t events = poll_host(wanted->description, wanted->event);
    return events & (wanted->event | POLLERR | POLLHUP) ? 0 : -EAGAIN;
}

/*
 * O_NONBLOCK is the guest's own here: on the host it would also change the caller's shell. So a
 * non-blocking call asks first, and a blocking one waits if the host's descriptor does not.
 */
static long call_host(struct description *description, long number, struct segment part,
                      int flags) {
    struct readiness wanted = {description, number == SYS_read ? POLLIN : POLLOUT};
    bool nonblocking =
        !may_wait(description, flags) && !S_ISREG(host_side(description)->status.mode);
    if (nonblocking && !(host_side(description)->flags & O_NONBLOCK)) {
        if (check_ready(&wanted) < 0) {
            return -EAGAIN;
        }
        part.size = number == SYS_write ? smaller(part.size, PIPE_BUF) : part.size;
    }
    if (number == SYS_read && !nonblocking) {
        trace_before_waiting();
    }
    stream_copies_require(description->device);
    for (;;) {
        long result = host_interruptible(number, host_number(description), part.address, part.size);
        if (result != -EAGAIN) {
            return restartable(result);
        }
        result = nonblocking ? check_ready(&wanted)
                             : retry_when_raised(description->endpoint, 0, check_ready, &wanted);
        if (result < 0) {
            return result;
        }
    }
}

void stream_wait_for_foreground(void) {
    report(REPORT_READS_TERMINAL, "");
    while (!wait_for_reports() && !current_thread()->pending) {
    }
}

static long check_typed(void *description) {
    long result = terminal_check_foreground(terminal_at(CALLERS_TERMINAL), SIGTTIN);
    return result < 0 ? result : check_ready(&(struct readiness){description, POLLIN});
}

/*
 * The host would resume a read after its job had been stopped and put in the background. So under
 * a shell with job control, a read that may wait for long does its waiting here.
 */
static long wait_for_input(struct description *description) {
    struct terminal_modes modes;
    bool waits = terminal_at(CALLERS_TERMINAL)->has_job_control && !is_nonblocking(description) &&
                 stream_ask_host(description, TCGETS, &modes, sizeof modes) == 0 &&
                 (modes.local & ICANON || modes.characters[VMIN] > 0);
    return waits ? retry_when_raised(description->endpoint, 0, check_typed, description)
                 : terminal_check_foreground(terminal_at(CALLERS_TERMINAL), SIGTTIN);
}

static long read_terminal(struct description *description, struct segment part) {
    set_bit(shared->reports.terminal_readers, current_thread()->slot);
    stream_wait_for_foreground();
    long result = wait_for_input(description);
    result = result < 0 ? result : call_host(description, SYS_read, part, 0);
    terminal_forget_reader(current_thread()->slot);
    return result;
}

/* Core watches only for what is not ready, so an edge-triggered watcher needs it asked again. */
static long rearm(struct description *description, uint32_t event, long result) {
    if (result > 0 && end_at(description->endpoint)->first_item &&
        stream_poll(description, event) & event) {
        endpoint_raise_now(description->endpoint);
    }
    return result;
}

static long read_part(struct description *description, struct segment part,
                      const struct transfer *transfer) {
    if (transfer->offset != AT_CURRENT_OFFSET) {
        return host(SYS_pread64, host_number(description), part.address, part.size,
                    transfer->offset);
    }
    return host_side(description)->terminal
               ? read_terminal(description, part)
               : call_host(description, SYS_read, part, transfer->flags);
}

/* The ring is turned: what lay there goes round behind the new bytes. */
long stream_put_back(const struct description *description, const void *bytes, size_t size) {
    uint32_t endpoint = description->endpoint;
    struct wakeups wakeups = {0};
    char *earlier = request_buffer();
    lock_acquire(&end_at(endpoint)->read_lock);
    uint32_t earlier_size = ring_used(endpoint);
    bool fits = earlier_size <= REQUEST_BUFFER_SIZE &&
                ring_copy_out(endpoint, 0, earlier, earlier_size) &&
                ring_copy_in(endpoint, 0, bytes, size) &&
                ring_copy_in(endpoint, (uint32_t)size, earlier, earlier_size);
    if (fits) {
        ring_publish(endpoint, (uint32_t)size + earlier_size, &wakeups);
        ring_consume(endpoint, earlier_size, &wakeups);
    }
    lock_release(&end_at(endpoint)->read_lock);
    wakeups_deliver(&wakeups);
    return fits ? 0 : unsupported("so many splices from one standard stream at once", -EIO);
}

static long stream_read(struct description *description, struct transfer *transfer) {
    long taken =
        transfer->offset == AT_CURRENT_OFFSET ? end_receive(description->endpoint, transfer) : 0;
    if (taken != 0) {
        return rearm(description, POLLIN, taken);
    }
    struct segment part = transfer_peek(transfer);
    bool scattered = part.size < transfer->left;
    if (scattered) {
        part = (struct segment){(guest_ptr)request_buffer(),
                                smaller(transfer->left, REQUEST_BUFFER_SIZE)};
    }
    long result = read_part(description, part, transfer);
    if (result > 0 && scattered && transfer_store(transfer, request_buffer(), (size_t)result) < 0) {
        return -EFAULT;
    }
    return rearm(description, POLLIN, result);
}

static long stream_write(struct description *description, struct transfer *transfer) {
    late_close_finish();
    long result;
    do {
        struct segment part = transfer_gather(transfer);
        result = transfer->offset == AT_CURRENT_OFFSET
                     ? call_host(description, SYS_write, part, transfer->flags)
                     : host(SYS_pwrite64, host_number(description), part.address, part.size,
                            transfer->offset + (int64_t)transfer->done);
        transfer_advance(transfer, result > 0 ? (size_t)result : 0);
    } while (result > 0 && transfer->left > 0);
    return rearm(description, POLLOUT, transfer_result(transfer, result));
}

const struct file_operations stream_operations = {
    .read = stream_read,
    .write = stream_write,
    .poll = stream_poll,
};

long stream_status(const struct description *description, struct file_status *status) {
    *status = host_side(description)->status;
    if (S_ISREG(status->mode) && core_stat_stream(description->device) == 0) {
        /* Core sees owners through the user namespace, where most have no name. */
        struct file_status now = *(const struct file_status *)request_buffer();
        now.uid = status->uid;
        now.gid = status->gid;
        *status = now;
    }
    return 0;
}

long stream_ask_host(const struct description *description, uint32_t command, void *argument,
                     size_t size) {
    memcpy(request_buffer(), argument, size);
    long result = core_control_terminal(description->device, command);
    memcpy(argument, request_buffer(), size);
    return result;
}

long stream_pipe_size(const struct description *description, unsigned at_least) {
    int32_t size = host_side(description)->pipe_size;
    if (size < 0) {
        return -EBADF;
    }
    return at_least <= (unsigned)size ? size : -EPERM; /* as beyond Linux's pipe-max-size */
}

long stream_count_input(const struct description *description, guest_ptr argument) {
    int count = 0;
    long result = stream_ask_host(description, FIONREAD, &count, sizeof count);
    count += (int)ring_used(description->endpoint);
    return result < 0 ? result : copy_out(argument, &count, sizeof count);
}
