/* A pipe is a channel of which one ring is used: the reader has the even endpoint. */
#include "files/ends.h"
#include "requests.h"

#include <poll.h>

struct pipe_call {
    uint32_t endpoint;
    struct transfer *transfer;
};

static void ask_for_input(uint32_t endpoint, size_t size) {
    if (end_at(endpoint)->is_fed_on_demand) {
        struct demand demand = {atomic_load(&endpoint_at(endpoint)->consumed), (uint32_t)size};
        atomic_store(&end_at(endpoint)->demand, demand);
        endpoint_raise_now(peer_of(endpoint));
    }
}

static long try_read(void *context) {
    const struct pipe_call *call = context;
    /* The state is read first, so that the writer's last bytes cannot slip in between. */
    bool ended = other_side_has(end_state(call->endpoint), call->endpoint, SIDE_CLOSED);
    long result = end_receive(call->endpoint, call->transfer);
    if (result != 0 || ended) {
        return result;
    }
    ask_for_input(call->endpoint, call->transfer->left);
    return -EAGAIN;
}

static long try_write(void *context) {
    const struct pipe_call *call = context;
    struct transfer *transfer = call->transfer;
    size_t at_once = transfer->done == 0 && transfer->left <= PIPE_BUF ? transfer->left : 1;
    while (transfer->left > 0) {
        if (other_side_has(end_state(call->endpoint), call->endpoint, SIDE_CLOSED)) {
            return end_broken(transfer);
        }
        long result =
            end_send(call->endpoint, transfer, end_at(peer_of(call->endpoint))->capacity, at_once);
        if (result <= 0) {
            return result ? result : -EAGAIN;
        }
    }
    return 0;
}

static long run(struct description *description, struct transfer *transfer,
                long (*attempt)(void *)) {
    struct pipe_call call = {description->endpoint, transfer};
    return transfer->left ? end_run(description, transfer, 0, attempt, &call) : 0;
}

static long pipe_read(struct description *description, struct transfer *transfer) {
    return run(description, transfer, try_read);
}

static long pipe_write(struct description *description, struct transfer *transfer) {
    return run(description, transfer, try_write);
}

static uint32_t pipe_poll(struct description *description, uint32_t wanted) {
    uint32_t endpoint = description->endpoint;
    bool alone = other_side_has(end_state(endpoint), endpoint, SIDE_CLOSED);
    if (endpoint % 2 == 0) {
        if (wanted & POLLIN && !ring_used(endpoint)) {
            ask_for_input(endpoint, MAX_TRANSFER);
        }
        return (ring_used(endpoint) ? POLLIN : 0) | (alone ? POLLHUP : 0);
    }
    bool has_space = end_has_space(endpoint, end_at(peer_of(endpoint))->capacity, PIPE_BUF);
    return (has_space ? POLLOUT : 0) | (alone ? POLLERR : 0);
}

const struct file_operations pipe_operations = {
    .read = pipe_read,
    .write = pipe_write,
    .poll = pipe_poll,
};

long sys_pipe2(guest_ptr numbers, int flags) {
    if (flags & ~(O_CLOEXEC | O_NONBLOCK)) {
        return flags & O_DIRECT ? unsupported("pipes with O_DIRECT", -EINVAL) : -EINVAL;
    }
    tables_lock();
    uint32_t endpoint = end_allocate(DEFAULT_PIPE_CAPACITY);
    AUTO_RELEASE struct description *reader =
        end_describe(endpoint, KIND_PIPE, O_RDONLY | (flags & O_NONBLOCK));
    if (reader) {
        end_adopt(peer_of(endpoint), end_at(endpoint)->generation, 0);
    }
    AUTO_RELEASE struct description *writer =
        reader ? end_describe(peer_of(endpoint), KIND_PIPE, O_WRONLY | (flags & O_NONBLOCK)) : NULL;
    long result =
        writer ? descriptor_install_pair(reader, writer, flags & O_CLOEXEC, numbers) : -ENFILE;
    tables_unlock();
    return result;
}

long sys_pipe(guest_ptr numbers) {
    return sys_pipe2(numbers, 0);
}
