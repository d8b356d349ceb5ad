// signalfd.
#include "harness.h"

#include <sys/epoll.h>
#include <sys/signalfd.h>

static int watch(int number, int flags) {
    sigset_t set = set_of(number);
    block(number);
    return MUST(syscall(SYS_signalfd4, -1, &set, sizeof(uint64_t), flags));
}

static struct signalfd_siginfo show_next(int fd) {
    struct signalfd_siginfo info = {0};
    SHOW(read(fd, &info, sizeof info));
    say("signal %u, code %d, status %d, value %d", info.ssi_signo, info.ssi_code, info.ssi_status,
        info.ssi_int);
    return info;
}

CASE(queued_signals_are_read_in_order) {
    int fd = watch(SIGRTMIN, SFD_NONBLOCK);
    struct signalfd_siginfo infos[3];
    show_poll(fd);
    show_next(fd);
    for (int value = 1; value <= 3; value++) {
        MUST(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = value}));
    }
    show_poll(fd);
    SHOW(read(fd, infos, 10));
    CHECK(show_next(fd).ssi_pid == (uint32_t)getpid());
    SHOW(read(fd, infos, sizeof infos));
    show_poll(fd);
}

CASE(a_waiter_wakes_for_a_signal_from_another_process_and_for_a_timer) {
    int fd = watch(SIGUSR1, 0);
    pid_t child = MUST(fork());
    if (child == 0) {
        pause_milliseconds(20);
        MUST(kill(getppid(), SIGUSR1));
        wait_to_be_killed();
    }
    show_next(fd);
    kill_and_reap(child);
    sigset_t set = set_of(SIGALRM);
    block(SIGALRM);
    CHECK(syscall(SYS_signalfd, fd, &set, sizeof(uint64_t)) == fd);
    tick_every(10000);
    show_next(fd);
    tick_every(0);
}

CASE(epoll_sees_a_child_stop_and_end) {
    int fd = watch(SIGCHLD, SFD_NONBLOCK);
    int watcher = MUST(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN};
    MUST(epoll_ctl(watcher, EPOLL_CTL_ADD, fd, &event));
    pid_t child = MUST(fork());
    if (child == 0) {
        pause_milliseconds(10);
        MUST(kill(getpid(), SIGSTOP));
        _exit(0);
    }
    SHOW(epoll_wait(watcher, &event, 1, -1));
    show_next(fd);
    MUST(kill(child, SIGKILL));
    SHOW(epoll_wait(watcher, &event, 1, -1));
    show_next(fd);
    show_exit(child);
}
