#include "process/timers.h"

#include "files/ends.h"
#include "signals/signals.h"
#include "wait.h"

#include <poll.h>
#include <sys/timerfd.h>

/* ---- Interval timers, whose IDs are their kinds ---- */

static long swap_interval_timer(unsigned which, const struct timer_setting *setting,
                                struct timer_setting *previous) {
    static const int signals[] = {
        [ITIMER_REAL] = SIGALRM, [ITIMER_VIRTUAL] = SIGVTALRM, [ITIMER_PROF] = SIGPROF};
    if (which > ITIMER_PROF) {
        return -EINVAL;
    }
    tables_lock();
    struct timer *timer = timer_find(TIMER_INTERVAL, (int)which);
    if (!timer && setting && setting->after) {
        timer = timer_allocate((struct timer){
            .kind = TIMER_INTERVAL,
            .owner = current_process()->slot,
            .id = (int)which,
            .clock =
                which == ITIMER_REAL ? CLOCK_MONOTONIC : process_clock(which == ITIMER_VIRTUAL),
            .signal = signals[which],
        });
    }
    *previous = timer ? timer_read(timer) : (struct timer_setting){0};
    if (timer && setting) {
        timer_set(timer, *setting, false);
    }
    tables_unlock();
    return !timer && setting && setting->after ? -EAGAIN : 0;
}

long sys_alarm(unsigned seconds) {
    struct timer_setting previous = {0};
    swap_interval_timer(ITIMER_REAL, &(struct timer_setting){.after = nanos_from(seconds, 0)},
                        &previous);
    int64_t left = previous.after;
    return left > 0 && left < NANOS_PER_SECOND ? 1
                                               : (left + NANOS_PER_SECOND / 2) / NANOS_PER_SECOND;
}

static int64_t nanos_in(struct timeval time) {
    bool valid = time.tv_sec >= 0 && time.tv_usec >= 0 && time.tv_usec < 1000000;
    return valid ? nanos_from(time.tv_sec, time.tv_usec * 1000) : -EINVAL;
}

static long use_interval_timer(unsigned which, const struct timer_setting *setting,
                               guest_ptr old_value) {
    struct timer_setting previous = {0};
    long result = swap_interval_timer(which, setting, &previous);
    struct itimerval answer = {timeval_from(previous.interval), timeval_from(previous.after)};
    return result < 0 ? result : copy_out_if_wanted(old_value, &answer, sizeof answer);
}

long sys_setitimer(unsigned which, guest_ptr new_value, guest_ptr old_value) {
    struct itimerval value = {0};
    if (new_value && copy_in(&value, new_value, sizeof value) < 0) {
        return -EFAULT;
    }
    struct timer_setting setting = {nanos_in(value.it_value), nanos_in(value.it_interval)};
    return setting.after < 0 || setting.interval < 0
               ? -EINVAL
               : use_interval_timer(which, &setting, old_value);
}

long sys_getitimer(unsigned which, guest_ptr value) {
    return value ? use_interval_timer(which, NULL, value) : -EFAULT;
}

/* ---- What POSIX timers and timer descriptors share ---- */

/* With the lock held. Reads the setting into `old_value`, and changes it if there is a new one. */
static long use_timer(struct timer *timer, bool absolute, guest_ptr new_value,
                      guest_ptr old_value) {
    struct timer_setting setting = {0};
    if (new_value) {
        setting.interval = read_timespec(new_value + offsetof(struct itimerspec, it_interval));
        setting.after = read_timespec(new_value + offsetof(struct itimerspec, it_value));
    }
    if (setting.interval < 0 || setting.after < 0 || !timer) {
        return setting.interval == -EFAULT || setting.after == -EFAULT ? -EFAULT : -EINVAL;
    }
    struct timer_setting previous = timer_read(timer);
    if (new_value) {
        timer_set(timer, setting, absolute);
    }
    struct itimerspec answer = {timespec_from(previous.interval), timespec_from(previous.after)};
    return copy_out_if_wanted(old_value, &answer, sizeof answer);
}

/* ---- POSIX timers ---- */

static long read_notification(guest_ptr address, struct timer *timer) {
    struct sigevent event;
    if (copy_in(&event, address, sizeof event) < 0) {
        return -EFAULT;
    }
    timer->value = (uintptr_t)event.sigev_value.sival_ptr;
    timer->signal = event.sigev_notify == SIGEV_NONE ? 0 : event.sigev_signo;
    timer->tid = event.sigev_notify == SIGEV_THREAD_ID ? event._sigev_un._tid : 0;
    bool known = event.sigev_notify == SIGEV_SIGNAL || event.sigev_notify == SIGEV_THREAD ||
                 (event.sigev_notify == SIGEV_THREAD_ID &&
                  signal_send_to_thread(current_process()->pid, timer->tid, 0) == 0);
    return event.sigev_notify == SIGEV_NONE ||
                   (known && timer->signal >= 1 && timer->signal <= SIGNAL_COUNT)
               ? 0
               : -EINVAL;
}

long sys_timer_create(clockid_t clock, guest_ptr notification, guest_ptr id_address) {
    struct timer prototype = {
        .kind = TIMER_POSIX, .owner = current_process()->slot, .signal = SIGALRM};
    long result = notification ? read_notification(notification, &prototype) : 0;
    result = result < 0 ? result : timer_clock(clock, &prototype.clock);
    if (result < 0) {
        return result;
    }
    tables_lock();
    prototype.id = current_process()->record->timers_created++ & INT_MAX;
    prototype.value = notification ? prototype.value : (uintptr_t)prototype.id;
    result = copy_out(id_address, &prototype.id, sizeof prototype.id);
    if (result == 0 && !timer_allocate(prototype)) {
        result = -EAGAIN;
    }
    tables_unlock();
    return result;
}

static long use_posix_timer(int id, bool absolute, guest_ptr new_value, guest_ptr old_value) {
    tables_lock();
    long result = use_timer(timer_find(TIMER_POSIX, id), absolute, new_value, old_value);
    tables_unlock();
    return result;
}

long sys_timer_settime(int id, int flags, guest_ptr new_value, guest_ptr old_value) {
    return new_value ? use_posix_timer(id, flags & TIMER_ABSTIME, new_value, old_value) : -EINVAL;
}

long sys_timer_gettime(int id, guest_ptr value) {
    return value ? use_posix_timer(id, false, 0, value) : -EFAULT;
}

long sys_timer_getoverrun(int id) {
    const struct timer *timer = timer_find(TIMER_POSIX, id);
    return timer ? timer->overrun : -EINVAL;
}

long sys_timer_delete(int id) {
    tables_lock();
    struct timer *timer = timer_find(TIMER_POSIX, id);
    if (timer) {
        timer_free(timer);
    }
    tables_unlock();
    return timer ? 0 : -EINVAL;
}

/* ---- Timer descriptors ---- */

static struct timer *timer_of(const struct description *description) {
    return description->kind == KIND_TIMER ? &tables()->timers[end_at(description->endpoint)->timer]
                                           : NULL;
}

long sys_timerfd_create(clockid_t clock, int flags) {
    if (flags & ~(TFD_CLOEXEC | TFD_NONBLOCK) ||
        (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME)) {
        return -EINVAL;
    }
    tables_lock();
    AUTO_RELEASE struct description *description =
        end_describe(end_allocate(0), KIND_TIMER, O_RDWR | (flags & TFD_NONBLOCK));
    struct timer *timer =
        description ? timer_allocate((struct timer){
                          .kind = TIMER_DESCRIPTOR, .owner = description->endpoint, .clock = clock})
                    : NULL;
    if (timer) {
        end_at(description->endpoint)->timer = (uint32_t)(timer - tables()->timers);
    }
    tables_unlock();
    return timer ? descriptor_install(description, flags & TFD_CLOEXEC, 0) : -ENFILE;
}

static long use_descriptor(int fd, bool absolute, guest_ptr new_value, guest_ptr old_value) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    if (!description) {
        return -EBADF;
    }
    tables_lock();
    long result = use_timer(timer_of(description), absolute, new_value, old_value);
    endpoint_raise(description->endpoint,
                   &current_thread()->wakeups); /* Reading may have made it expire. */
    tables_unlock();
    return result;
}

long sys_timerfd_settime(int fd, int flags, guest_ptr new_value, guest_ptr old_value) {
    if (!new_value || flags & ~(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET)) {
        return new_value ? -EINVAL : -EFAULT;
    }
    return use_descriptor(fd, flags & TFD_TIMER_ABSTIME, new_value, old_value);
}

long sys_timerfd_gettime(int fd, guest_ptr value) {
    long result = use_descriptor(fd, false, 0, value);
    return result == 0 && !value ? -EFAULT : result;
}

struct timer_call {
    struct timer *timer;
    struct transfer *transfer;
};

static long try_take(void *context) {
    const struct timer_call *call = context;
    tables_lock();
    uint64_t count = atomic_exchange(&call->timer->expirations, 0) + timer_advance(call->timer);
    bool goes_on = call->timer->deadline != 0;
    tables_unlock();
    if (count && goes_on) {
        ipc_wake_housekeeper();
    }
    return count ? transfer_store(call->transfer, &count, sizeof count) : -EAGAIN;
}

static long timer_take(struct description *description, struct transfer *transfer) {
    struct timer_call call = {timer_of(description), transfer};
    return transfer->left < sizeof(uint64_t) ? -EINVAL
                                             : end_run(description, transfer, 0, try_take, &call);
}

static uint32_t timer_poll(struct description *description, uint32_t wanted) {
    (void)wanted;
    const struct timer *timer = timer_of(description);
    int64_t deadline = timer->deadline;
    return timer->expirations || (deadline && deadline <= clock_now(timer->clock)) ? POLLIN : 0;
}

const struct file_operations timer_operations = {.read = timer_take, .poll = timer_poll};
