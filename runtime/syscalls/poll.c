/* poll and select. Each pass looks at every descriptor, after asking to be woken by it. */
#include "clock.h"
#include "files/readiness.h"
#include "files/transfer.h"
#include "process/interruption.h"
#include "process/persona.h"
#include "signals/signals.h"
#include "text.h"

#include <poll.h>

enum {
    POLL_CHUNK = 256,
    SET_WORDS = MAX_DESCRIPTORS / 64,
    SET_COUNT = 3,
};

static uint32_t poll_descriptor(int fd, uint32_t wanted, bool will_sleep) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    return description ? readiness_of(description, wanted, will_sleep) : POLLNVAL;
}

struct poll_call {
    guest_ptr entries;
    size_t count;
};

static long poll_pass(void *context, bool will_sleep) {
    const struct poll_call *call = context;
    long ready = 0;
    for (size_t done = 0; done < call->count; done += POLL_CHUNK) {
        struct pollfd entries[POLL_CHUNK];
        size_t count = smaller(call->count - done, POLL_CHUNK);
        guest_ptr address = call->entries + done * sizeof *entries;
        if (copy_in(entries, address, count * sizeof *entries) < 0) {
            return -EFAULT;
        }
        for (size_t i = 0; i < count; i++) {
            uint32_t wanted = (uint16_t)entries[i].events | POLLERR | POLLHUP | POLLNVAL;
            uint32_t events = entries[i].fd < 0
                                  ? 0
                                  : poll_descriptor(entries[i].fd, wanted, will_sleep && !ready);
            short found = (short)(events & wanted);
            guest_ptr field = address + i * sizeof *entries + offsetof(struct pollfd, revents);
            if (copy_out(field, &found, sizeof found) < 0) {
                return -EFAULT;
            }
            ready += found != 0;
        }
    }
    return ready;
}

static long poll_until(guest_ptr entries, unsigned count, int64_t deadline) {
    struct poll_call call = {entries, count};
    return count > descriptor_limit() ? -EINVAL : wait_for_pass(poll_pass, &call, deadline);
}

long sys_poll(guest_ptr entries, unsigned count, int millis) {
    return poll_until(entries, count,
                      deadline_of_call(millis < 0 ? NO_DEADLINE : millis * 1000000L));
}

/* Returns the deadline or an error, and applies the mask. */
static int64_t begin_masked_wait(guest_ptr time, guest_ptr mask, size_t mask_size) {
    int64_t timeout = time ? read_timespec(time) : 0;
    long result = timeout < 0 ? timeout : signals_use_temporary_mask(mask, mask_size);
    if (result < 0) {
        return result;
    }
    return time ? deadline_after(timeout) : NO_DEADLINE;
}

/* As in Linux, a timeout that cannot be written back is not an error. */
static long end_masked_wait(guest_ptr time, int64_t deadline, long result) {
    if (time && deadline != 0 && !(current_persona() & STICKY_TIMEOUTS)) {
        struct timespec left = timespec_from(time_until(deadline));
        copy_out(time, &left, sizeof left);
    }
    return result;
}

long sys_ppoll(guest_ptr entries, unsigned count, guest_ptr time, guest_ptr mask,
               size_t mask_size) {
    int64_t deadline = begin_masked_wait(time, mask, mask_size);
    return deadline < 0 ? deadline
                        : end_masked_wait(time, deadline, poll_until(entries, count, deadline));
}

struct select_call {
    uint32_t count;
    uint64_t wanted[SET_COUNT][SET_WORDS];
    uint64_t found[SET_COUNT][SET_WORDS];
};

static long select_pass(void *context, bool will_sleep) {
    static const uint32_t asks[SET_COUNT] = {POLLIN, POLLOUT, POLLPRI};
    static const uint32_t counts[SET_COUNT] = {POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR,
                                               POLLPRI};
    struct select_call *call = context;
    long ready = 0;
    for (uint32_t fd = 0; fd < call->count; fd++) {
        uint32_t wanted = 0;
        for (int set = 0; set < SET_COUNT; set++) {
            wanted |= call->wanted[set][fd / 64] & bit_of(fd) ? asks[set] : 0;
        }
        uint32_t events = wanted ? poll_descriptor((int)fd, wanted, will_sleep && !ready) : 0;
        if (events & POLLNVAL) {
            return -EBADF;
        }
        for (int set = 0; set < SET_COUNT; set++) {
            call->found[set][fd / 64] &= ~bit_of(fd);
            if (wanted & asks[set] && events & counts[set]) {
                call->found[set][fd / 64] |= bit_of(fd);
                ready++;
            }
        }
    }
    return ready;
}

static long select_until(int count, const guest_ptr sets[SET_COUNT], int64_t deadline) {
    if (count < 0) {
        return -EINVAL;
    }
    /* Linux ignores descriptors beyond its table, and programs pass FD_SETSIZE or more. */
    struct select_call call;
    uint32_t table_size = (atomic_load(&current_process()->table->extent) + 64) & ~63U;
    call.count = (uint32_t)smaller((size_t)count, smaller(table_size, MAX_DESCRIPTORS));
    size_t size = (size_t)(call.count + 63) / 64 * sizeof(uint64_t);
    for (int set = 0; set < SET_COUNT; set++) {
        memset(call.wanted[set], 0, size);
        memset(call.found[set], 0, size);
        if (sets[set] && copy_in(call.wanted[set], sets[set], size) < 0) {
            return -EFAULT;
        }
    }
    long result = wait_for_pass(select_pass, &call, deadline);
    for (int set = 0; set < SET_COUNT && result >= 0; set++) {
        result = copy_out_if_wanted(sets[set], call.found[set], size) < 0 ? -EFAULT : result;
    }
    return result;
}

long sys_select(int count, guest_ptr readable, guest_ptr writable, guest_ptr exceptional,
                guest_ptr time) {
    struct timeval timeout = {0};
    if (time && copy_in(&timeout, time, sizeof timeout) < 0) {
        return -EFAULT;
    }
    if (timeout.tv_sec < 0 || timeout.tv_usec < 0) {
        return -EINVAL;
    }
    int64_t nanos =
        nanos_from(timeout.tv_sec + timeout.tv_usec / 1000000, timeout.tv_usec % 1000000 * 1000);
    int64_t deadline = time ? deadline_after(nanos) : NO_DEADLINE;
    long result = select_until(count, (guest_ptr[]){readable, writable, exceptional}, deadline);
    if (time && deadline != 0 && !(current_persona() & STICKY_TIMEOUTS)) {
        timeout = timeval_from(time_until(deadline));
        copy_out(time, &timeout, sizeof timeout);
    }
    return result;
}

long sys_pselect6(int count, guest_ptr readable, guest_ptr writable, guest_ptr exceptional,
                  guest_ptr time, guest_ptr mask_argument) {
    struct segment mask = {0};
    if (mask_argument && copy_in(&mask, mask_argument, sizeof mask) < 0) {
        return -EFAULT;
    }
    int64_t deadline = begin_masked_wait(time, mask.address, mask.size);
    if (deadline < 0) {
        return deadline;
    }
    long result = select_until(count, (guest_ptr[]){readable, writable, exceptional}, deadline);
    return end_masked_wait(time, deadline, result);
}
