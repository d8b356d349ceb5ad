// poll, select and their variants that swap the signal mask.
#include "harness.h"

#include <sys/select.h>

static int ends[2];

static void write_soon(void) {
    if (MUST(fork()) == 0) {
        pause_milliseconds(20);
        MUST(write(ends[1], "x", 1));
        _exit(0);
    }
}

static fd_set only(int fd) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    return set;
}

CASE(poll_reports_each_kind_of_descriptor) {
    MUST(pipe(ends));
    show_poll(ends[0]);
    show_poll(ends[1]);
    MUST(write(ends[1], "x", 1));
    show_poll(ends[0]);
    show_poll(open_new("file", ""));
    show_poll(MUST(open(".", O_RDONLY)));
    show_poll(MUST(open(".", O_PATH)));
    show_poll(MUST(open("/dev/null", O_RDWR)));
    show_poll(CLOSED_FD);
    show_poll(-1);
}

CASE(poll_counts_entries_and_masks_events) {
    MUST(pipe(ends));
    MUST(write(ends[1], "x", 1));
    struct pollfd entries[] = {
        {ends[0], POLLIN, 0},     {ends[0], POLLRDNORM, 0}, {ends[0], POLLOUT, -1},
        {ends[1], POLLWRNORM, 0}, {-1, POLLIN, -1},         {CLOSED_FD, 0, 0},
    };
    SHOW(poll(entries, 6, -1));
    for (int index = 0; index < 6; index++) {
        SHOW(entries[index].revents);
    }
    MUST(close(ends[1]));
    SHOW(poll(entries + 2, 1, -1));
    SHOW(entries[2].revents);
}

CASE(poll_wakes_for_one_of_many) {
    enum {
        COUNT = 200
    };
    struct pollfd entries[COUNT];
    for (int index = 0; index < COUNT; index++) {
        MUST(pipe(ends));
        entries[index] = (struct pollfd){ends[0], POLLIN, 0};
    }
    write_soon();
    SHOW(poll(entries, COUNT, -1));
    SHOW(entries[COUNT - 1].revents);
}

CASE(standard_output_is_writable) {
    struct pollfd entry = {STDOUT_FILENO, POLLOUT, 0};
    SHOW(poll(&entry, 1, -1));
    SHOW(entry.revents);
}

CASE(timeouts_never_end_early) {
    MUST(pipe(ends));
    struct pollfd entry = {ends[0], POLLIN, 0};
    fd_set readable = only(ends[0]);
    struct timeval micro = {0, 10000};
    struct timespec nano = {0, 10000000};
    long start = now_milliseconds();
    SHOW(poll(&entry, 1, 10));
    SHOW(poll(NULL, 0, 10));
    SHOW(syscall(SYS_select, ends[0] + 1, &readable, NULL, NULL, &micro));
    SHOW(syscall(SYS_ppoll, &entry, 1, &nano, NULL, 8));
    CHECK(now_milliseconds() - start >= 40);
    SHOW(FD_ISSET(ends[0], &readable));
    SHOW(micro.tv_usec);
    SHOW(nano.tv_nsec);
}

CASE(select_counts_bits_across_sets) {
    MUST(pipe(ends));
    int file = MUST(dup2(open_new("file", ""), 200));
    fd_set readable = only(ends[0]);
    fd_set writable = only(ends[1]);
    fd_set urgent = only(ends[0]);
    FD_SET(file, &readable);
    FD_SET(file, &writable);
    SHOW(select(file + 1, &readable, &writable, &urgent, NULL));
    SHOW(FD_ISSET(ends[0], &readable));
    SHOW(FD_ISSET(file, &readable));
    SHOW(FD_ISSET(ends[1], &writable));
    SHOW(FD_ISSET(ends[0], &urgent));
    MUST(close(ends[1]));
    readable = only(ends[0]);
    SHOW(select(ends[0] + 1, &readable, NULL, NULL, NULL));
}

CASE(select_wakes_and_leaves_the_time_remaining) {
    MUST(pipe(ends));
    write_soon();
    fd_set readable = only(ends[0]);
    struct timeval timeout = {100, 0};
    SHOW(syscall(SYS_select, ends[0] + 1, &readable, NULL, NULL, &timeout));
    CHECK(timeout.tv_sec > 50 && timeout.tv_sec < 100);
}

CASE(arguments_are_checked) {
    fd_set closed = only(9);
    struct timeval negative = {-1, 0};
    struct timespec invalid = {0, 1000000000};
    sigset_t mask = set_of(0);
    SHOW(poll(bad_pointer(), 1, 0));
    SHOW(syscall(SYS_poll, bad_pointer(), 0x7fffffff, 0));
    SHOW(select(10, &closed, NULL, NULL, NULL));
    SHOW(select(-1, NULL, NULL, NULL, NULL));
    SHOW(select(1, bad_pointer(), NULL, NULL, NULL));
    SHOW(syscall(SYS_select, 0, NULL, NULL, NULL, &negative));
    SHOW(ppoll(NULL, 0, &invalid, NULL));
    SHOW(ppoll(NULL, 0, NULL, bad_pointer()));
    SHOW(syscall(SYS_ppoll, NULL, 0, NULL, &mask, 4));
    SHOW(syscall(SYS_pselect6, 0, NULL, NULL, NULL, NULL, bad_pointer()));
}

CASE(a_temporary_mask_admits_a_pending_signal) {
    sigset_t none = set_of(0);
    handle(SIGUSR1, count_signal, SA_RESTART);
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    SHOW(ppoll(NULL, 0, NULL, &none));
    MUST(raise(SIGUSR1));
    SHOW(signals_seen);
    SHOW(pselect(0, NULL, NULL, NULL, NULL, &none));
    SHOW(signals_seen);
    SHOW(is_blocked(SIGUSR1));
}

CASE(a_temporary_mask_defers_signals) {
    sigset_t all;
    sigfillset(&all);
    struct timespec timeout = {0, 30000000};
    handle(SIGALRM, count_signal, 0);
    tick_every(5000);
    long start = now_milliseconds();
    // A tick may land just before the mask takes effect, but none can end the wait half-way.
    for (int turn = 0; turn < 3 && ppoll(NULL, 0, &timeout, &all) != 0; turn++) {
    }
    CHECK(now_milliseconds() - start >= 30);
    CHECK(signals_seen > 0);
    SHOW(is_blocked(SIGSYS));
}
