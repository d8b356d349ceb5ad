#include "signals/descriptor.h"

#include "files/ends.h"

#include "process/slots.h"
#include "signals/signals.h"

#include <poll.h>
#include <sys/signalfd.h>

void signal_descriptors_raise(void) {
    if (!atomic_load(&shared->has_signal_descriptors)) {
        return;
    }
    struct bitset *all = &tables()->signal_descriptors;
    tables_lock();
    for (int index = bitset_next(all, 0); index >= 0;
         index = bitset_next(all, (uint32_t)index + 1)) {
        const struct description *description = description_at((uint32_t)index);
        if (description->kind == KIND_SIGNALS) {
            endpoint_raise(description->endpoint, &current_thread()->wakeups);
        } else {
            bitset_remove(all, (uint32_t)index);
        }
    }
    tables_unlock();
}

static struct signalfd_siginfo describe(const siginfo_t *info) {
    struct signalfd_siginfo record = {.ssi_signo = (uint32_t)info->si_signo,
                                      .ssi_code = info->si_code};
    bool names_descriptor =
        info->si_code == SI_SIGIO ||
        (info->si_signo != SIGCHLD && info->si_code >= POLL_IN && info->si_code <= POLL_HUP);
    if (names_descriptor) {
        record.ssi_band = (uint32_t)info->si_band;
        record.ssi_fd = info->si_fd;
        return record;
    }
    if (info->si_code == SI_TIMER) {
        record.ssi_tid = (uint32_t)info->si_timerid;
        record.ssi_overrun = (uint32_t)info->si_overrun;
    } else {
        record.ssi_pid = (uint32_t)info->si_pid;
        record.ssi_uid = info->si_uid;
    }
    if (info->si_signo == SIGCHLD && info->si_code > 0) {
        record.ssi_status = info->si_status;
        record.ssi_utime = (uint64_t)info->si_utime;
        record.ssi_stime = (uint64_t)info->si_stime;
    } else if (info->si_code < 0) {
        record.ssi_int = info->si_int;
        record.ssi_ptr = (uintptr_t)info->si_ptr;
    }
    return record;
}

struct signal_call {
    uint64_t mask;
    struct transfer *transfer;
};

static long try_take(void *context) {
    static const struct timespec at_once;
    const struct signal_call *call = context;
    siginfo_t info = {0};
    while (call->transfer->left >= sizeof(struct signalfd_siginfo) &&
           host(SYS_rt_sigtimedwait, &call->mask, &info, &at_once, sizeof call->mask) > 0) {
        signal_complete_info(&info);
        struct signalfd_siginfo record = describe(&info);
        if (transfer_store(call->transfer, &record, sizeof record) < 0) {
            return -EFAULT;
        }
    }
    return call->transfer->done ? 0 : -EAGAIN;
}

static long signals_take(struct description *description, struct transfer *transfer) {
    struct signal_call call = {description->signals, transfer};
    return transfer->left < sizeof(struct signalfd_siginfo)
               ? -EINVAL
               : end_run(description, transfer, 0, try_take, &call);
}

static uint32_t signals_poll(struct description *description, uint32_t wanted) {
    (void)wanted;
    uint64_t pending = 0;
    host(SYS_rt_sigpending, &pending, sizeof pending);
    return pending & description->signals ? POLLIN : 0;
}

const struct file_operations signal_operations = {.read = signals_take, .poll = signals_poll};

static long change_mask(int fd, uint64_t mask) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    if (!description || description->kind != KIND_SIGNALS) {
        return description ? -EINVAL : -EBADF;
    }
    description->signals = mask;
    endpoint_raise_now(description->endpoint);
    return fd;
}

long sys_signalfd4(int fd, guest_ptr guest_mask, size_t size, int flags) {
    uint64_t mask;
    if (size != sizeof mask || flags & ~(SFD_CLOEXEC | SFD_NONBLOCK)) {
        return -EINVAL;
    }
    if (copy_in(&mask, guest_mask, sizeof mask) < 0) {
        return -EFAULT;
    }
    if (fd != -1) {
        return change_mask(fd, mask);
    }
    tables_lock();
    AUTO_RELEASE struct description *description =
        end_describe(end_allocate(0), KIND_SIGNALS, O_RDWR | (flags & SFD_NONBLOCK));
    if (description) {
        description->signals = mask;
        bitset_add(&tables()->signal_descriptors, index_of(description));
        atomic_store(&shared->has_signal_descriptors, true);
        processes_watch_closely();
    }
    tables_unlock();
    return description ? descriptor_install(description, flags & SFD_CLOEXEC, 0) : -ENFILE;
}

long sys_signalfd(int fd, guest_ptr guest_mask, size_t size) {
    return sys_signalfd4(fd, guest_mask, size, 0);
}
