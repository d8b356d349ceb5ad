// POSIX timers, timer descriptors and the timers on CPU time.
#include "harness.h"

#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/timerfd.h>

static const struct itimerspec every_two_milliseconds = {{0, 2000000}, {0, 2000000}};
static const struct itimerspec in_an_hour = {{5, 0}, {3600, 0}};

static timer_t create_timer(clockid_t clock, int number) {
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = number, .sigev_value.sival_int = 42};
    timer_t timer;
    MUST(timer_create(clock, &event, &timer));
    return timer;
}

CASE(a_blocked_timer_signal_is_queued_once_and_counts_overruns) {
    sigset_t set = set_of(SIGRTMIN);
    siginfo_t info;
    block(SIGRTMIN);
    timer_t timer = create_timer(CLOCK_MONOTONIC, SIGRTMIN);
    MUST(timer_settime(timer, 0, &every_two_milliseconds, NULL));
    while (MUST(sigwaitinfo(&set, &info)) && info.si_overrun < 2) {
        pause_milliseconds(20);
    }
    CHECK(info.si_code == SI_TIMER && info.si_value.sival_int == 42);
    CHECK(timer_getoverrun(timer) == info.si_overrun);
    SHOW(timer_delete(timer));
    SHOW(syscall(SYS_timer_delete, 12345));
}

CASE(a_timer_is_read_back_and_not_inherited) {
    timer_t timer = create_timer(CLOCK_REALTIME, SIGUSR1);
    struct itimerspec setting;
    SHOW(timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = -1}, NULL));
    MUST(timer_settime(timer, 0, &in_an_hour, NULL));
    MUST(timer_gettime(timer, &setting));
    CHECK(setting.it_value.tv_sec > 3500 && setting.it_interval.tv_sec == 5);
    pid_t child = MUST(fork());
    if (child == 0) {
        _exit(timer_gettime(timer, &setting) == 0 ? 0 : errno);
    }
    show_exit(child);
}

static void count_in_thread(union sigval value) {
    signals_seen += value.sival_int;
}

CASE(a_timer_can_start_a_thread) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = count_in_thread,
                             .sigev_value.sival_int = 7};
    timer_t timer;
    MUST(timer_create(CLOCK_MONOTONIC, &event, &timer));
    MUST(timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL));
    while (signals_seen == 0) {
        pause_milliseconds(1);
    }
    SHOW(signals_seen);
}

static void spin_until_signalled(void) {
    for (signals_seen = 0; signals_seen == 0;) {
    }
    say("signalled");
}

CASE(timers_on_cpu_time_run_only_while_the_process_does) {
    struct itimerval soon = {.it_value.tv_usec = 50000};
    handle(SIGPROF, count_signal, 0);
    handle(SIGVTALRM, count_signal, 0);
    MUST(setitimer(ITIMER_PROF, &soon, NULL));
    pause_milliseconds(100);
    SHOW(signals_seen);
    spin_until_signalled();
    MUST(setitimer(ITIMER_VIRTUAL, &soon, NULL));
    spin_until_signalled();
    MUST(timer_settime(create_timer(CLOCK_PROCESS_CPUTIME_ID, SIGPROF), 0, &every_two_milliseconds,
                       NULL));
    spin_until_signalled();
}

CASE(a_timer_descriptor_counts_every_expiry) {
    int fd = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    uint64_t count = 0;
    show_poll(fd);
    MUST(timerfd_settime(fd, 0, &every_two_milliseconds, NULL));
    pause_milliseconds(21);
    show_poll(fd);
    SHOW(read(fd, &count, 4));
    SHOW(read(fd, &count, sizeof count));
    CHECK(count >= 10);
    SHOW(read(fd, &count, sizeof count));
    SHOW(write(fd, &count, sizeof count));
}

CASE(a_timer_descriptor_wakes_epoll_until_it_is_reset) {
    int fd = MUST(timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK));
    int watcher = MUST(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    struct itimerspec setting;
    uint64_t count;
    MUST(epoll_ctl(watcher, EPOLL_CTL_ADD, fd, &event));
    MUST(timerfd_settime(fd, 0, &every_two_milliseconds, NULL));
    for (int round = 0; round < 3; round++) {
        SHOW(epoll_wait(watcher, &event, 1, -1));
        SHOW(read(fd, &count, sizeof count));
    }
    MUST(timerfd_settime(fd, 0, &in_an_hour, NULL));
    SHOW(read(fd, &count, sizeof count));
    MUST(timerfd_gettime(fd, &setting));
    CHECK(setting.it_value.tv_sec > 3500);
    SHOW(timerfd_gettime(watcher, &setting));
}
