// Clocks, sleeps and the real-time interval timer. Durations are checked only from below.
#include "harness.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

CASE(clocks_agree_with_each_other) {
    struct timespec precise;
    struct timeval coarse;
    time_t stored = 0;
    SHOW(syscall(SYS_clock_gettime, CLOCK_REALTIME, &precise));
    SHOW(syscall(SYS_gettimeofday, &coarse, NULL));
    CHECK(syscall(SYS_time, &stored) == stored);
    CHECK(labs(precise.tv_sec - coarse.tv_sec) < 10 && labs(stored - time(NULL)) < 10);
    long before = now_milliseconds();
    MUST(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &precise));
    long between = precise.tv_sec * 1000 + precise.tv_nsec / 1000000;
    CHECK(before <= between && between <= now_milliseconds());
}

CASE(every_clock_has_a_time_and_a_resolution) {
    for (int clock = CLOCK_REALTIME; clock <= CLOCK_BOOTTIME; clock++) {
        struct timespec value;
        SHOW(syscall(SYS_clock_gettime, clock, &value));
        SHOW(syscall(SYS_clock_getres, clock, &value));
        SHOW(value.tv_nsec);
    }
}

CASE(arguments_are_checked) {
    struct timespec value = {0, 1000000000};
    struct itimerval timer = {.it_value = {0, 1000000}};
    SHOW(syscall(SYS_clock_gettime, 77, &value));
    SHOW(syscall(SYS_clock_getres, 77, &value));
    SHOW(syscall(SYS_clock_getres, CLOCK_REALTIME, NULL));
    SHOW(syscall(SYS_clock_gettime, CLOCK_REALTIME, bad_pointer()));
    SHOW(syscall(SYS_gettimeofday, bad_pointer(), NULL));
    SHOW(syscall(SYS_time, bad_pointer()));
    SHOW(syscall(SYS_nanosleep, &value, NULL));
    SHOW(syscall(SYS_nanosleep, bad_pointer(), NULL));
    value.tv_nsec = 1;
    SHOW(syscall(SYS_clock_nanosleep, 77, 0, &value, NULL));
    SHOW(setitimer(ITIMER_REAL, &timer, NULL));
    SHOW(syscall(SYS_getitimer, 77, &timer));
    SHOW(getitimer(ITIMER_REAL, bad_pointer()));
    SHOW(syscall(SYS_times, bad_pointer()));
}

CASE(sleeps_last_at_least_as_asked) {
    struct timespec duration = {0, 10000000};
    long start = now_milliseconds();
    SHOW(syscall(SYS_nanosleep, &duration, NULL));
    SHOW(clock_nanosleep(CLOCK_REALTIME, 0, &duration, NULL));
    CHECK(now_milliseconds() - start >= 20);
    long end = now_milliseconds() + 10;
    struct timespec deadline = {end / 1000, end % 1000 * 1000000};
    SHOW(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL));
    CHECK(now_milliseconds() >= end);
    SHOW(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &duration, NULL));
}

CASE(an_interrupted_sleep_reports_the_rest) {
    struct timespec duration = {100, 0};
    struct timespec rest = {0, 0};
    handle(SIGALRM, count_signal, 0);
    tick_every(10000);
    SHOW(nanosleep(&duration, &rest));
    CHECK(rest.tv_sec > 50 && rest.tv_sec <= 100);
    SHOW(nanosleep(&duration, bad_pointer()));
}

CASE(a_sleep_carries_on_after_a_stop) {
    pid_t child = MUST(fork());
    if (child == 0) {
        long start = now_milliseconds();
        SHOW(nanosleep(&(struct timespec){0, 100000000}, NULL));
        CHECK(now_milliseconds() - start >= 100);
        _exit(0);
    }
    pause_milliseconds(20);
    MUST(kill(child, SIGSTOP));
    MUST(waitid(P_PID, child, &(siginfo_t){0}, WSTOPPED | WEXITED | WNOWAIT));
    MUST(kill(child, SIGCONT));
    show_exit(child);
}

CASE(restart_syscall_with_nothing_to_restart_gives_eintr) {
    handle(SIGUSR1, count_signal, 0);
    MUST(raise(SIGUSR1));
    SHOW(syscall(SYS_restart_syscall));
}

static void show_own_alarm(void) {
    SHOW(alarm(0));
}

CASE(alarm_returns_the_time_left_and_is_not_inherited) {
    alarm(100);
    run_in_child(show_own_alarm);
    struct itimerval timer;
    SHOW(getitimer(ITIMER_REAL, &timer));
    CHECK(timer.it_value.tv_sec > 50 && timer.it_interval.tv_sec == 0);
    CHECK(syscall(SYS_alarm, 0) > 50);
    SHOW(alarm(0));
}

static void spin_until_alarm(void) {
    ualarm(10000, 0);
    for (volatile long turn = 0; turn < 20000000000; turn++) {
    }
}

CASE(an_alarm_ends_a_process_that_makes_no_calls) {
    run_in_child(spin_until_alarm);
}

CASE(an_interval_timer_repeats_until_cancelled) {
    handle(SIGALRM, count_signal, 0);
    long start = now_milliseconds();
    tick_every(5000);
    while (signals_seen < 4) {
        pause();
    }
    CHECK(now_milliseconds() - start >= 20);
    struct itimerval off = {{0, 0}, {0, 0}};
    struct itimerval old;
    SHOW(setitimer(ITIMER_REAL, &off, &old));
    SHOW(old.it_interval.tv_usec);
    signals_seen = 0;
    pause_milliseconds(20);
    SHOW(signals_seen);
}

CASE(a_single_shot_timer_disarms_itself) {
    sigset_t set = set_of(SIGALRM);
    block(SIGALRM);
    struct itimerval timer = {.it_value = {0, 5000}};
    MUST(setitimer(ITIMER_REAL, &timer, NULL));
    SHOW(sigwaitinfo(&set, NULL));
    MUST(getitimer(ITIMER_REAL, &timer));
    SHOW(timer.it_value.tv_sec + timer.it_value.tv_usec);
}

static void burn_cpu(void) {
    while (clock() < CLOCKS_PER_SEC / 20) {
    }
}

CASE(cpu_time_is_accounted_to_the_right_process) {
    run_in_child(burn_cpu);
    struct tms ticks;
    struct rusage usage;
    CHECK(times(&ticks) != -1);
    CHECK(ticks.tms_cutime + ticks.tms_cstime >= 2);
    SHOW(getrusage(RUSAGE_CHILDREN, &usage));
    CHECK(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec >= 40000);
    SHOW(getrusage(RUSAGE_SELF, &usage));
    SHOW(getrusage(RUSAGE_THREAD, &usage));
    SHOW(syscall(SYS_getrusage, 77, &usage));
    SHOW(getrusage(RUSAGE_SELF, bad_pointer()));
}
