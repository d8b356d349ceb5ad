/* Clocks and sleeps. Most programs read clocks through the vDSO and never get
 * here. */
#include "process/interruption.h"
#include "requests.h"
#include "tables.h"
#include "wait.h"

#include <sys/times.h>

enum {
    NANOS_PER_TICK = 10 * 1000 * 1000, /* of the 100 a second that Linux shows to programs */
};

long sys_gettimeofday(guest_ptr time, guest_ptr zone) {
    static const struct timezone utc;
    struct timeval now = timeval_from(clock_now(CLOCK_REALTIME));
    long result = copy_out_if_wanted(time, &now, sizeof now);
    return result < 0 ? result : copy_out_if_wanted(zone, &utc, sizeof utc);
}

long sys_time(guest_ptr address) {
    int64_t seconds = clock_now(CLOCK_REALTIME_COARSE) / NANOS_PER_SECOND;
    return copy_out_if_wanted(address, &seconds, sizeof seconds) < 0 ? -EFAULT : seconds;
}

long sys_clock_gettime(clockid_t clock, guest_ptr address) {
    struct timespec time;
    long result = clock_read(clock, &time);
    return result < 0 ? result : copy_out(address, &time, sizeof time);
}

long sys_clock_getres(clockid_t clock, guest_ptr address) {
    struct timespec time;
    long result = clock_read(clock, &time);
    bool coarse = clock == CLOCK_REALTIME_COARSE || clock == CLOCK_MONOTONIC_COARSE;
    time = timespec_from(coarse ? shared->boot.coarse_clock_nanos : 1);
    return result < 0 ? result : copy_out_if_wanted(address, &time, sizeof time);
}

static clock_t ticks_of(struct timeval time) {
    return nanos_from(time.tv_sec, time.tv_usec * 1000) / NANOS_PER_TICK;
}

long sys_times(guest_ptr address) {
    struct rusage own = {0};
    struct rusage children = {0};
    host(SYS_getrusage, RUSAGE_SELF, &own);
    host(SYS_getrusage, RUSAGE_CHILDREN, &children);
    struct tms times = {ticks_of(own.ru_utime), ticks_of(own.ru_stime), ticks_of(children.ru_utime),
                        ticks_of(children.ru_stime)};
    return copy_out_if_wanted(address, &times, sizeof times) < 0
               ? -EFAULT
               : clock_now(CLOCK_MONOTONIC) / NANOS_PER_TICK;
}

static long check_sleep_clock(clockid_t clock) {
    switch (clock) {
    case CLOCK_REALTIME:
    case CLOCK_MONOTONIC:
    case CLOCK_BOOTTIME:
    case CLOCK_TAI:
        return 0;
    case CLOCK_PROCESS_CPUTIME_ID:
        return unsupported("sleeping on CLOCK_PROCESS_CPUTIME_ID", -EOPNOTSUPP);
    default:
        return clock >= 0 && clock <= CLOCK_BOOTTIME_ALARM ? -EOPNOTSUPP : -EINVAL;
    }
}

long sys_clock_nanosleep(clockid_t clock, int flags, guest_ptr time, guest_ptr remaining) {
    long result = check_sleep_clock(clock);
    int64_t nanos = result < 0 ? result : read_timespec(time);
    if (nanos < 0) {
        return nanos;
    }
    if (flags & TIMER_ABSTIME) {
        bool is_waitable = clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC;
        result = is_waitable
                     ? sleep_until(clock, nanos)
                     : sleep_until(
                           CLOCK_MONOTONIC,
                           deadline_after(nanos > clock_now(clock) ? nanos - clock_now(clock) : 0));
        return result == -EINTR ? result : 0;
    }
    int64_t deadline = deadline_of_call(nanos);
    if (sleep_until(CLOCK_MONOTONIC, deadline) != -EINTR) {
        return 0;
    }
    struct timespec left = timespec_from(time_until(deadline));
    return copy_out_if_wanted(remaining, &left, sizeof left) < 0 ? -EFAULT : -EINTR;
}

long sys_nanosleep(guest_ptr time, guest_ptr remaining) {
    return sys_clock_nanosleep(CLOCK_MONOTONIC, 0, time, remaining);
}
