#include "files/fifo.h"

#include "files/ends.h"
#include "requests.h"
#include "wait.h"

#include <poll.h>

static const int64_t nanos_before_warning = 3LL * 1000 * 1000 * 1000;

struct fifo_call {
    struct description *description;
    struct transfer *transfer;
    uint32_t partners_seen;
};

static struct fifo *fifo_of(const struct description *description) {
    return &end_at(description->endpoint)->fifo;
}

void fifo_count(const struct description *description, int change) {
    struct fifo *fifo = fifo_of(description);
    fifo->readers += is_readable(description) ? (uint32_t)change : 0;
    fifo->writers += is_writable(description) ? (uint32_t)change : 0;
    if (change > 0 || fifo->readers == 0 || fifo->writers == 0) {
        endpoint_raise(description->endpoint, &current_thread()->wakeups);
    }
}

static uint32_t find_endpoint(struct file_identity node) {
    for (uint32_t endpoint = first_free_endpoint(); endpoint < 2 * tables()->channel_pool.extent;
         endpoint += 2) {
        if (end_at(endpoint)->in_use && same_file(end_at(endpoint)->fifo.node, node)) {
            return endpoint;
        }
    }
    return 0;
}

/* With the lock held. */
static long join(struct description *description, struct file_identity node) {
    uint32_t endpoint = find_endpoint(node);
    if (!is_readable(description) && is_nonblocking(description) &&
        (!endpoint || !end_at(endpoint)->fifo.readers)) {
        return -ENXIO;
    }
    endpoint = endpoint ? endpoint : end_allocate(DEFAULT_PIPE_CAPACITY);
    if (!endpoint) {
        return -ENFILE;
    }
    struct fifo *fifo = &end_at(endpoint)->fifo;
    fifo->node = node;
    description->endpoint = endpoint;
    description->kind = KIND_FIFO;
    /* A reader hears of a hang-up only from a writer that it has met. */
    description->offset = fifo->writers ? -1 : (int64_t)fifo->writer_opens;
    end_at(endpoint)->descriptions++;
    fifo->reader_opens += is_readable(description);
    fifo->writer_opens += is_writable(description);
    fifo_count(description, 1);
    return 0;
}

static uint32_t partner_opens(const struct description *description) {
    return is_readable(description) ? fifo_of(description)->writer_opens
                                    : fifo_of(description)->reader_opens;
}

/* A partner counts even if it has closed again before we look. */
static long try_meet(void *context) {
    const struct fifo_call *call = context;
    const struct fifo *fifo = fifo_of(call->description);
    return (fifo->readers && fifo->writers) ||
                   partner_opens(call->description) != call->partners_seen
               ? 0
               : -EAGAIN;
}

long fifo_open(struct description *description, struct file_identity node, const char *inherited) {
    struct fifo_call call = {.description = description};
    tables_lock();
    long result = join(description, node);
    if (result == 0) {
        call.partners_seen = partner_opens(description);
        result = is_nonblocking(description) ? 0 : try_meet(&call);
    }
    tables_unlock();
    if (result == -EAGAIN && inherited) {
        result = retry_when_raised(description->endpoint, nanos_before_warning, try_meet, &call);
        result = result == -EINTR ? -ERESTARTSYS : result;
        if (result == -EAGAIN) {
            report(REPORT_LONE_FIFO, inherited);
        }
    }
    return result == -EAGAIN ? retry_when_raised(description->endpoint, 0, try_meet, &call)
                             : result;
}

static long try_read(void *context) {
    const struct fifo_call *call = context;
    uint32_t endpoint = call->description->endpoint;
    bool ended = fifo_of(call->description)->writers == 0;
    long result = end_receive(endpoint, call->transfer);
    if (result > 0 && atomic_exchange(&fifo_of(call->description)->writer_waits, false)) {
        endpoint_raise_now(endpoint);
    }
    return result != 0 || ended ? result : -EAGAIN;
}

static bool has_space(const struct description *description, size_t size) {
    uint32_t capacity = end_at(description->endpoint)->capacity;
    if (ring_used(description->endpoint) + size > capacity) {
        fifo_of(description)->writer_waits = true; /* A reader consumes and then reads this. */
    }
    return ring_used(description->endpoint) + size <= capacity;
}

static long try_write(void *context) {
    const struct fifo_call *call = context;
    struct transfer *transfer = call->transfer;
    uint32_t endpoint = call->description->endpoint;
    size_t at_once = transfer->done == 0 && transfer->left <= PIPE_BUF ? transfer->left : 1;
    long result = 0;
    while (transfer->left > 0 && result >= 0) {
        if (fifo_of(call->description)->readers == 0) {
            return end_broken(transfer);
        }
        result = has_space(call->description, at_once)
                     ? end_send(peer_of(endpoint), transfer, end_at(endpoint)->capacity, at_once)
                     : -EAGAIN;
    }
    return result;
}

static long run(struct description *description, struct transfer *transfer,
                long (*attempt)(void *)) {
    struct fifo_call call = {.description = description, .transfer = transfer};
    return transfer->left ? end_run(description, transfer, 0, attempt, &call) : 0;
}

static long fifo_read(struct description *description, struct transfer *transfer) {
    return run(description, transfer, try_read);
}

static long fifo_write(struct description *description, struct transfer *transfer) {
    return run(description, transfer, try_write);
}

static uint32_t fifo_poll(struct description *description, uint32_t wanted) {
    (void)wanted;
    const struct fifo *fifo = fifo_of(description);
    uint32_t events = 0;
    if (is_readable(description)) {
        events |= ring_used(description->endpoint) ? POLLIN : 0;
        events |= !fifo->writers && description->offset != fifo->writer_opens ? POLLHUP : 0;
    }
    if (is_writable(description)) {
        events |= (has_space(description, PIPE_BUF) ? POLLOUT : 0) | (fifo->readers ? 0 : POLLERR);
    }
    return events;
}

const struct file_operations fifo_operations = {
    .read = fifo_read, .write = fifo_write, .poll = fifo_poll};
