#include "files/readiness.h"

#include "files/ends.h"
#include "net/host_poll.h"
#include "net/sockets.h"
#include "net/switched.h"
#include "wait.h"

#include <poll.h>

uint32_t readiness_of(struct description *description, uint32_t wanted, bool will_sleep) {
    if (will_sleep && description->endpoint) {
        wait_on(description->endpoint);
    }
    wanted |= (wanted & POLLRDNORM ? POLLIN : 0) | (wanted & POLLWRNORM ? POLLOUT : 0);
    if (is_switched(description)) {
        return host_wait_socket(description, wanted);
    }
    uint32_t events = file_poll(description, wanted);
    if (will_sleep && description->kind == KIND_EPOLL) {
        host_wait_set(description);
    }
    return events;
}

/* Host sockets take two passes, around one look at them all. */
long wait_for_pass(long (*pass)(void *, bool), void *context, int64_t deadline) {
    for (long slept = deadline == 0 ? -ETIMEDOUT : 0;;) {
        struct wait wait = wait_begin();
        host_wait_begin();
        long count = pass(context, slept == 0);
        bool has_slept = count >= 0 && host_wait_is_needed();
        if (has_slept) {
            long reason = host_wait_sleep(wait, count || slept ? 0 : deadline);
            slept = count || slept ? slept : reason;
            count = pass(context, false);
        }
        if (count != 0) {
            return count;
        }
        if (slept != 0) {
            return current_thread()->pending ? -EINTR : 0;
        }
        slept = has_slept ? 0 : wait_sleep(wait, deadline);
    }
}

static long writable_pass(void *description, bool will_sleep) {
    return (readiness_of(description, POLLOUT, will_sleep) & (POLLOUT | POLLERR | POLLHUP)) != 0;
}

long wait_until_writable(struct description *description, int flags) {
    bool is_socket = description->kind == KIND_SOCKET;
    int64_t timeout = is_socket ? socket_at(description->endpoint)->settings.send_timeout : 0;
    int64_t deadline = timeout ? deadline_after(timeout) : NO_DEADLINE;
    long result =
        wait_for_pass(writable_pass, description, may_wait(description, flags) ? deadline : 0);
    if (result == -EINTR && !timeout) {
        return -ERESTARTSYS;
    }
    return result == 0 ? -EAGAIN : result;
}
