#include "files/ends.h"

#include <poll.h>
#include <sys/eventfd.h>

static const uint64_t largest_count = UINT64_MAX - 1;

struct eventfd_call {
    struct description *description;
    uint64_t value;
};

static long try_take(void *context) {
    struct eventfd_call *call = context;
    struct description *description = call->description;
    uint64_t count = atomic_load(&description->counter);
    do {
        if (count == 0) {
            return -EAGAIN;
        }
        call->value = description->is_semaphore ? 1 : count;
    } while (!atomic_compare_exchange_strong(&description->counter, &count, count - call->value));
    /* Readers are not woken for nothing: this is raised only if a writer has had to wait. */
    if (own_side_has(end_state(description->endpoint), description->endpoint, SIDE_WANTS_SPACE)) {
        endpoint_raise_now(description->endpoint);
    }
    return 0;
}

static bool has_room(struct description *description, uint64_t *count, uint64_t value) {
    if (value <= largest_count - *count) {
        return true;
    }
    channel_want_space(description->endpoint);
    *count = atomic_load(&description->counter);
    return value <= largest_count - *count;
}

static long try_add(void *context) {
    const struct eventfd_call *call = context;
    struct description *description = call->description;
    uint64_t count = atomic_load(&description->counter);
    do {
        if (!has_room(description, &count, call->value)) {
            return -EAGAIN;
        }
    } while (!atomic_compare_exchange_strong(&description->counter, &count, count + call->value));
    endpoint_raise_now(description->endpoint);
    return 0;
}

static long eventfd_take(struct description *description, struct transfer *transfer) {
    struct eventfd_call call = {.description = description};
    long result = transfer->left < sizeof call.value
                      ? -EINVAL
                      : attempt_or_wait(description, 0, 0, try_take, &call);
    result = result < 0 ? result : transfer_store(transfer, &call.value, sizeof call.value);
    return transfer_result(transfer, result);
}

static long eventfd_add(struct description *description, struct transfer *transfer) {
    struct eventfd_call call = {.description = description};
    if (transfer->left != sizeof call.value) {
        return -EINVAL;
    }
    if (transfer_load(transfer, &call.value, sizeof call.value) < 0) {
        return -EFAULT;
    }
    long result =
        call.value > largest_count ? -EINVAL : attempt_or_wait(description, 0, 0, try_add, &call);
    return result < 0 ? result : (long)sizeof call.value;
}

static uint32_t eventfd_poll(struct description *description, uint32_t wanted) {
    (void)wanted;
    uint64_t count = atomic_load(&description->counter);
    uint32_t events = has_room(description, &count, 1) ? POLLOUT : 0;
    return events | (count ? POLLIN : 0);
}

const struct file_operations eventfd_operations = {
    .read = eventfd_take,
    .write = eventfd_add,
    .poll = eventfd_poll,
};

long sys_eventfd2(unsigned count, int flags) {
    if (flags & ~(EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE)) {
        return -EINVAL;
    }
    tables_lock();
    AUTO_RELEASE struct description *description =
        end_describe(end_allocate(0), KIND_EVENTFD, O_RDWR | (flags & EFD_NONBLOCK));
    tables_unlock();
    if (!description) {
        return -ENFILE;
    }
    description->counter = count;
    description->is_semaphore = flags & EFD_SEMAPHORE;
    return descriptor_install(description, flags & EFD_CLOEXEC, 0);
}

long sys_eventfd(unsigned count) {
    return sys_eventfd2(count, 0);
}
