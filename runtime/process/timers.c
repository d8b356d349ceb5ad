#include "process/timers.h"

#include "clock.h"
#include "ipc/cpu_clocks.h"
#include "requests.h"

enum {
    SHORTEST_SLEEP_NANOS = 20 * 1000,
    CPU_CLOCK_SLEEP_NANOS = 2 * 1000 * 1000,
};

static struct timer *timers_end(void) {
    return tables()->timers + tables()->timer_pool.extent;
}

struct timer *timer_allocate(struct timer prototype) {
    uint32_t index = pool_take(&tables()->timer_pool, 1, MAX_TIMERS);
    struct timer *timer = index ? &tables()->timers[index] : NULL;
    if (timer) {
        enum timer_kind kind = prototype.kind;
        prototype.kind = TIMER_NONE;
        *timer = prototype;
        atomic_signal_fence(memory_order_seq_cst); /* The commit comes last. */
        timer->kind = kind;
    }
    return timer;
}

void timer_free(struct timer *timer) {
    timer->kind = TIMER_NONE;
    pool_return(&tables()->timer_pool, (uint32_t)(timer - tables()->timers));
}

static struct timer *find(enum timer_kind kind, uint32_t owner, int id) {
    for (struct timer *timer = tables()->timers; timer < timers_end(); timer++) {
        if (timer->kind == kind && timer->owner == owner && timer->id == id) {
            return timer;
        }
    }
    return NULL;
}

struct timer *timer_find(enum timer_kind kind, int id) {
    return find(kind, current_process()->slot, id);
}

void timers_free_process(uint32_t slot, bool keeps_interval_timers) {
    for (struct timer *timer = tables()->timers; timer < timers_end(); timer++) {
        if (timer->owner == slot && (timer->kind == TIMER_POSIX ||
                                     (timer->kind == TIMER_INTERVAL && !keeps_interval_timers))) {
            timer_free(timer);
        }
    }
}

uint64_t timer_advance(struct timer *timer) {
    int64_t late = timer->deadline ? clock_now(timer->clock) - timer->deadline : -1;
    if (late < 0) {
        return 0;
    }
    int64_t count = timer->interval ? late / timer->interval + 1 : 1;
    if (!timer->interval ||
        __builtin_add_overflow(timer->deadline, count * timer->interval, &timer->deadline)) {
        timer->deadline = timer->interval ? NO_DEADLINE : 0;
    }
    return (uint64_t)count;
}

struct timer_setting timer_read(struct timer *timer) {
    if (timer->kind == TIMER_DESCRIPTOR || timer->signal == 0) {
        timer->expirations += timer_advance(timer);
    }
    /* One that the housekeeper has yet to notice is still on. */
    int64_t left = timer->deadline - clock_now(timer->clock);
    return (struct timer_setting){timer->deadline ? (left > 1000 ? left : 1000) : 0,
                                  timer->interval};
}

void timer_set(struct timer *timer, struct timer_setting setting, bool absolute) {
    int64_t start = absolute || !setting.after ? 0 : clock_now(timer->clock);
    int64_t deadline;
    timer->interval = setting.after || timer->kind == TIMER_DESCRIPTOR ? setting.interval : 0;
    timer->deadline =
        __builtin_add_overflow(start, setting.after, &deadline) ? NO_DEADLINE : deadline;
    timer->expirations = 0;
    timer->signal_is_queued = false;
    if (timer->deadline) {
        ipc_wake_housekeeper();
    }
}

/* A real-time signal would pile up, so none is sent while one waits. The others merge anyway. */
static void send_posix_signal(struct timer *timer, uint32_t pid, uint64_t count) {
    siginfo_t info = {.si_signo = timer->signal, .si_code = SI_TIMER};
    info.si_timerid = timer->id;
    info.si_value.sival_ptr = (void *)timer->value;
    timer->expirations += count;
    if (atomic_exchange(&timer->signal_is_queued, true) && timer->signal >= __SIGRTMIN) {
        return;
    }
    if (timer->tid) {
        host(SYS_rt_tgsigqueueinfo, pid, timer->tid, timer->signal, &info);
    } else {
        host(SYS_rt_sigqueueinfo, pid, timer->signal, &info);
    }
}

/* Returns whether the housekeeper has to come back for it. */
static bool expire(struct timer *timer) {
    if (timer->kind == TIMER_DESCRIPTOR) {
        uint64_t first = timer->expirations == 0 ? timer_advance(timer) : 0;
        if (first > 0) {
            timer->expirations = first;
            endpoint_raise(timer->owner, &current_thread()->wakeups);
        }
        return timer->expirations == 0; /* Its reader counts any further ones. */
    }
    union process_status owner = process_status(timer->owner);
    uint64_t count = timer->signal && owner.state == PROCESS_ALIVE ? timer_advance(timer) : 0;
    if (count && timer->kind == TIMER_POSIX) {
        send_posix_signal(timer, owner.pid, count);
    } else if (count) {
        host(SYS_kill, owner.pid, timer->signal);
    }
    return timer->signal != 0 && owner.state == PROCESS_ALIVE;
}

/* CPU time passes at a rate that nobody can foretell, so its timers are looked at early and often.
 */
static int64_t sleep_for(const struct timer *timer) {
    int64_t left = timer->deadline - clock_now(timer->clock);
    int64_t least = timer->clock < 0 ? CPU_CLOCK_SLEEP_NANOS : SHORTEST_SLEEP_NANOS;
    left = timer->clock < 0 ? left / 2 : left;
    return left > least ? left : least;
}

int64_t timers_expire(void) {
    int64_t shortest = NO_DEADLINE;
    for (struct timer *timer = tables()->timers; timer < timers_end(); timer++) {
        if (timer->kind != TIMER_NONE && timer->deadline && expire(timer) && timer->deadline) {
            shortest = (int64_t)smaller((size_t)shortest, (size_t)sleep_for(timer));
        }
    }
    return shortest == NO_DEADLINE ? NO_DEADLINE : deadline_after(shortest);
}

void timer_signal_taken(siginfo_t *info) {
    if (info->si_code == SI_USER && info->si_pid == shared->housekeeper_pid) {
        *info = (siginfo_t){.si_signo = info->si_signo,
                            .si_code = SI_KERNEL}; /* an interval timer, or SIGIO */
    }
    struct timer *timer =
        info->si_code == SI_TIMER ? timer_find(TIMER_POSIX, info->si_timerid) : NULL;
    if (timer) {
        uint64_t count = atomic_exchange(&timer->expirations, 0);
        timer->signal_is_queued = false;
        timer->overrun = (int)smaller(count ? count - 1 : 0, INT_MAX);
        info->si_overrun = timer->overrun;
    }
}

clockid_t process_clock(int kind) {
    return cpu_clock_of(current_process()->pid, kind);
}

long timer_clock(clockid_t clock, clockid_t *readable) {
    struct timespec now;
    *readable = clock;
    if (clock == CLOCK_THREAD_CPUTIME_ID || (clock < 0 && clock & PER_THREAD_CLOCK)) {
        return unsupported_but_optional(REMEDY_HOST_ENGINE,
                                        "timers on a thread's CPU time (CLOCK_THREAD_CPUTIME_ID)",
                                        -EOPNOTSUPP);
    }
    if (clock == CLOCK_PROCESS_CPUTIME_ID || (clock < 0 && cpu_clock_owner(clock) == 0)) {
        *readable = process_clock(clock < 0 ? cpu_clock_kind(clock) : SCHEDULER_CLOCK);
    }
    bool is_plain = clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC ||
                    clock == CLOCK_BOOTTIME || clock == CLOCK_TAI;
    return is_plain || (*readable < 0 && clock_read(*readable, &now) == 0) ? 0 : -EINVAL;
}
