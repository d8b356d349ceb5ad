#include "files/epoll.h"

#include "net/host_poll.h"
#include "process/interruption.h"
#include "signals/signals.h"
#include "wait.h"

long sys_epoll_create1(int flags) {
    if (flags & ~EPOLL_CLOEXEC) {
        return -EINVAL;
    }
    tables_lock();
    AUTO_RELEASE struct description *set = epoll_create_set();
    tables_unlock();
    return set ? descriptor_install(set, flags & EPOLL_CLOEXEC, 0) : -ENFILE;
}

long sys_epoll_create(int size) {
    return size > 0 ? sys_epoll_create1(0) : -EINVAL;
}

static bool can_be_watched(const struct description *target) {
    if (target->kind == KIND_STREAM) {
        const struct boot_stream *stream = &shared->boot.streams[target->device];
        return stream->terminal || S_ISFIFO(stream->status.mode) || S_ISSOCK(stream->status.mode);
    }
    return target->endpoint != 0;
}

long sys_epoll_ctl(int set_fd, int operation, int fd, guest_ptr guest_event) {
    struct epoll_event event = {0};
    if (operation != EPOLL_CTL_DEL && copy_in(&event, guest_event, sizeof event) < 0) {
        return -EFAULT;
    }
    AUTO_RELEASE struct description *set = description_hold(set_fd);
    AUTO_RELEASE struct description *target = description_hold(fd);
    if (!set || !target) {
        return -EBADF;
    }
    if (!can_be_watched(target)) {
        return -EPERM;
    }
    bool bad_exclusive =
        event.events & EPOLLEXCLUSIVE &&
        (operation == EPOLL_CTL_MOD || target->kind == KIND_EPOLL || event.events & EPOLLONESHOT);
    if (set->kind != KIND_EPOLL || set == target || bad_exclusive) {
        return -EINVAL;
    }
    tables_lock();
    long result = epoll_control(set, operation, target, fd, event);
    tables_unlock();
    return result;
}

static long harvest(struct description *set, guest_ptr events, int limit) {
    if (!set->host_additions && !bitset_may_have_members(&shared->watchers[set->watcher].ready)) {
        return 0;
    }
    tables_lock();
    long count = epoll_harvest(set, events, limit);
    tables_unlock();
    return count;
}

static long wait_for_events(struct description *set, guest_ptr events, int limit, int64_t timeout) {
    /* A look at the host's sockets is too dear to take twice. */
    long count = timeout == 0 || !set->host_additions ? harvest(set, events, limit) : 0;
    if (count != 0 || timeout == 0) {
        return count;
    }
    int64_t deadline = deadline_of_call(timeout);
    for (long slept = 0; slept == 0;) {
        struct wait wait = wait_begin();
        wait_on(set->endpoint);
        /* Under the lock, because another harvest briefly clears bits that it then sets again. */
        tables_lock();
        count = epoll_harvest(set, events, limit);
        tables_unlock();
        if (count == 0) {
            host_wait_begin();
            host_wait_set(set);
            slept = host_wait_sleep(wait, deadline);
            count = harvest(set, events, limit);
        }
        if (count != 0 || slept == -EINTR) {
            return count ? count : -EINTR;
        }
    }
    return 0;
}

static long epoll_wait_nanos(int set_fd, guest_ptr events, int limit, int64_t timeout,
                             guest_ptr mask, size_t mask_size) {
    long result = signals_use_temporary_mask(mask, mask_size);
    if (result < 0) {
        return result;
    }
    AUTO_RELEASE struct description *set = description_hold(set_fd);
    if (!set) {
        return -EBADF;
    }
    if (limit <= 0 || (size_t)limit > INT_MAX / sizeof(struct epoll_event) ||
        set->kind != KIND_EPOLL) {
        return -EINVAL;
    }
    return wait_for_events(set, events, limit, timeout);
}

long sys_epoll_pwait(int set_fd, guest_ptr events, int limit, int millis, guest_ptr mask,
                     size_t mask_size) {
    int64_t timeout = millis < 0 ? NO_DEADLINE : millis * 1000000L;
    return epoll_wait_nanos(set_fd, events, limit, timeout, mask, mask_size);
}

long sys_epoll_wait(int set_fd, guest_ptr events, int limit, int millis) {
    return sys_epoll_pwait(set_fd, events, limit, millis, 0, 0);
}

long sys_epoll_pwait2(int set_fd, guest_ptr events, int limit, guest_ptr time, guest_ptr mask,
                      size_t mask_size) {
    int64_t timeout = time ? read_timespec(time) : NO_DEADLINE;
    return timeout < 0 ? timeout
                       : epoll_wait_nanos(set_fd, events, limit, timeout, mask, mask_size);
}
