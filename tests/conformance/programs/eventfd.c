// Event counters.
#include "harness.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

static long take(int fd) {
    eventfd_t value = 0;
    return eventfd_read(fd, &value) == 0 ? (long)value : -1;
}

CASE(writes_add_up_and_a_read_resets) {
    int fd = MUST(eventfd(3, EFD_NONBLOCK | EFD_CLOEXEC));
    SHOW(fcntl(fd, F_GETFL));
    SHOW(fcntl(fd, F_GETFD));
    SHOW(eventfd_write(fd, 4));
    show_poll(fd);
    SHOW(take(fd));
    show_poll(fd);
    SHOW(take(fd));
    SHOW(take(MUST(syscall(SYS_eventfd, 9))));
}

CASE(a_semaphore_gives_one_at_a_time) {
    int fd = MUST(eventfd(2, EFD_SEMAPHORE | EFD_NONBLOCK));
    SHOW(take(fd));
    SHOW(take(fd));
    SHOW(take(fd));
}

CASE(the_counter_cannot_overflow) {
    int fd = MUST(eventfd(0, EFD_NONBLOCK));
    SHOW(eventfd_write(fd, UINT64_MAX));
    SHOW(eventfd_write(fd, UINT64_MAX - 1));
    show_poll(fd);
    SHOW(eventfd_write(fd, 1));
    SHOW(eventfd_write(fd, 0));
}

CASE(arguments_are_checked) {
    int fd = MUST(eventfd(1, 0));
    char buffer[16] = "";
    SHOW(syscall(SYS_eventfd2, 0, 0x10));
    SHOW(read(fd, buffer, 4));
    SHOW(write(fd, buffer, 4));
    SHOW(write(fd, bad_pointer(), 8));
    SHOW(read(fd, buffer, sizeof buffer));
}

CASE(another_process_wakes_a_reader) {
    int fd = MUST(eventfd(0, 0));
    if (MUST(fork()) == 0) {
        pause_milliseconds(20);
        MUST(eventfd_write(fd, 42));
        _exit(0);
    }
    SHOW(take(fd));
}

CASE(every_write_is_an_edge) {
    int fd = MUST(eventfd(0, 0));
    int set = MUST(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};
    MUST(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
    int edges = 0;
    for (int turn = 0; turn < HOT; turn++) {
        MUST(eventfd_write(fd, 1));
        edges += epoll_wait(set, &event, 1, 0);
        edges += epoll_wait(set, &event, 1, 0);
    }
    SHOW(edges);
}
