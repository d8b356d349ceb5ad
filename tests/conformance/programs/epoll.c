// epoll sets: triggering, nesting, and what happens as descriptors come and go.
#include "harness.h"

#include <sys/epoll.h>

static int set;
static int ends[2];

static int control(int epoll, int operation, int fd, uint32_t events) {
    struct epoll_event event = {.events = events, .data.u64 = (1UL << 40) + fd};
    return epoll_ctl(epoll, operation, fd, &event);
}

static void watch_new_pipe(uint32_t events) {
    set = MUST(epoll_create1(0));
    MUST(pipe(ends));
    MUST(control(set, EPOLL_CTL_ADD, ends[0], events));
}

static void put_byte(void) {
    MUST(write(ends[1], "x", 1));
}

static void show_events(int epoll, int timeout) {
    struct epoll_event events[8];
    int count = MUST(epoll_wait(epoll, events, 8, timeout));
    say("%d ready", count);
    for (int index = 0; index < count; index++) {
        say("  events %#x, data %#lx", events[index].events, events[index].data.u64);
    }
}

CASE(level_triggering_repeats_until_drained) {
    watch_new_pipe(EPOLLIN);
    show_events(set, 0);
    put_byte();
    show_events(set, 0);
    show_events(set, 0);
    show_read(ends[0]);
    show_events(set, 0);
}

CASE(edge_triggering_fires_once_for_each_write) {
    watch_new_pipe(EPOLLIN | EPOLLET);
    put_byte();
    show_events(set, 0);
    show_events(set, 0);
    put_byte();
    show_events(set, 0);
    MUST(control(set, EPOLL_CTL_MOD, ends[0], EPOLLIN | EPOLLET));
    show_events(set, 0);
    put_byte();
    show_read(ends[0]);
    show_events(set, 0);
    MUST(close(ends[1]));
    show_events(set, 0);
    show_events(set, 0);
}

CASE(edge_triggering_fires_when_space_returns) {
    watch_new_pipe(0);
    MUST(control(set, EPOLL_CTL_ADD, ends[1], EPOLLOUT | EPOLLET));
    show_events(set, 0);
    long size = fill_until_blocked(ends[1]);
    show_events(set, 0);
    MUST(read(ends[0], map_anonymous(size), size));
    show_events(set, 0);
    show_events(set, 0);
}

CASE(one_shot_waits_to_be_rearmed) {
    watch_new_pipe(EPOLLIN | EPOLLONESHOT);
    put_byte();
    show_events(set, 0);
    put_byte();
    MUST(close(ends[1]));
    show_events(set, 0);
    SHOW(control(set, EPOLL_CTL_ADD, ends[0], EPOLLIN));
    SHOW(control(set, EPOLL_CTL_MOD, ends[0], EPOLLIN | EPOLLONESHOT));
    show_events(set, 0);
}

CASE(hang_ups_and_errors_need_no_interest) {
    watch_new_pipe(0);
    put_byte();
    show_events(set, 0);
    MUST(close(ends[1]));
    show_events(set, 0);
    MUST(control(set, EPOLL_CTL_DEL, ends[0], 0));
    MUST(pipe(ends));
    MUST(control(set, EPOLL_CTL_ADD, ends[1], 0));
    MUST(close(ends[0]));
    show_events(set, 0);
}

CASE(control_checks_its_arguments) {
    watch_new_pipe(EPOLLIN);
    SHOW(control(set, EPOLL_CTL_ADD, ends[0], EPOLLIN));
    SHOW(control(set, EPOLL_CTL_MOD, ends[1], EPOLLIN));
    SHOW(control(set, EPOLL_CTL_DEL, ends[1], 0));
    SHOW(control(set, 77, ends[0], EPOLLIN));
    SHOW(control(set, EPOLL_CTL_ADD, set, EPOLLIN));
    SHOW(control(set, EPOLL_CTL_ADD, CLOSED_FD, EPOLLIN));
    SHOW(control(set, EPOLL_CTL_ADD, open_new("file", ""), EPOLLIN));
    SHOW(control(set, EPOLL_CTL_ADD, MUST(open("/dev/null", O_RDONLY)), EPOLLIN));
    SHOW(control(ends[0], EPOLL_CTL_ADD, ends[1], EPOLLIN));
    SHOW(epoll_ctl(set, EPOLL_CTL_ADD, ends[1], bad_pointer()));
    SHOW(epoll_ctl(set, EPOLL_CTL_DEL, ends[0], NULL));
}

CASE(creating_and_waiting_check_their_arguments) {
    watch_new_pipe(EPOLLIN | EPOLLET);
    put_byte();
    struct epoll_event event;
    SHOW(syscall(SYS_epoll_create, 0));
    SHOW(syscall(SYS_epoll_create, 1));
    SHOW(epoll_create1(1));
    SHOW(fcntl(epoll_create1(EPOLL_CLOEXEC), F_GETFD));
    SHOW(epoll_wait(set, &event, 0, 0));
    SHOW(epoll_wait(ends[0], &event, 1, 0));
    SHOW(epoll_wait(set, bad_pointer(), 1, 0));
    show_events(set, 0);
    show_read(set);
}

CASE(closing_removes_the_registration) {
    watch_new_pipe(EPOLLIN);
    put_byte();
    MUST(close(ends[0]));
    show_events(set, 0);
    MUST(pipe(ends));
    put_byte();
    show_events(set, 0);
    SHOW(control(set, EPOLL_CTL_ADD, ends[0], EPOLLIN));
    show_events(set, 0);
}

CASE(a_duplicate_keeps_the_registration_alive) {
    watch_new_pipe(EPOLLIN);
    int copy = MUST(dup(ends[0]));
    MUST(close(ends[0]));
    put_byte();
    show_events(set, 0);
    SHOW(control(set, EPOLL_CTL_DEL, ends[0], 0));
    SHOW(control(set, EPOLL_CTL_DEL, copy, 0));
    SHOW(control(set, EPOLL_CTL_ADD, copy, EPOLLIN));
    struct epoll_event events[4];
    SHOW(epoll_wait(set, events, 4, 0));
    MUST(close(copy));
    show_events(set, 0);
}

CASE(sets_nest_without_cycles) {
    watch_new_pipe(EPOLLIN);
    int outer = MUST(epoll_create1(0));
    SHOW(control(outer, EPOLL_CTL_ADD, set, EPOLLIN));
    SHOW(control(set, EPOLL_CTL_ADD, outer, EPOLLIN));
    show_events(outer, 0);
    show_poll(outer);
    if (MUST(fork()) == 0) {
        pause_milliseconds(20);
        put_byte();
        _exit(0);
    }
    show_events(outer, -1);
    show_poll(outer);
    show_read(ends[0]);
    show_events(outer, 0);
}

CASE(a_short_array_takes_ready_descriptors_in_turn) {
    enum {
        COUNT = 100
    };
    set = MUST(epoll_create1(0));
    for (int index = 0; index < COUNT; index++) {
        MUST(pipe(ends));
        MUST(control(set, EPOLL_CTL_ADD, ends[1], EPOLLOUT));
    }
    bool seen[256] = {false};
    int distinct = 0;
    for (int turn = 0; turn < COUNT; turn++) {
        struct epoll_event event;
        REQUIRE(epoll_wait(set, &event, 1, 0) == 1);
        distinct += !seen[event.data.u64 % 256];
        seen[event.data.u64 % 256] = true;
    }
    SHOW(distinct);
}

CASE(a_waiter_sees_what_another_process_adds) {
    watch_new_pipe(EPOLLIN);
    if (MUST(fork()) == 0) {
        pause_milliseconds(20);
        MUST(control(set, EPOLL_CTL_ADD, ends[1], EPOLLOUT));
        _exit(0);
    }
    show_events(set, -1);
}

CASE(two_sets_each_get_the_edge) {
    watch_new_pipe(EPOLLIN | EPOLLET);
    int second = MUST(epoll_create1(0));
    MUST(control(second, EPOLL_CTL_ADD, ends[0], EPOLLIN | EPOLLET));
    put_byte();
    show_events(set, 0);
    show_events(second, 0);
}

ROLE(wait_on_inherited_set) {
    show_events(3, 0);
}

CASE(a_set_survives_exec) {
    watch_new_pipe(EPOLLIN);
    put_byte();
    MUST(execl(program_path, program_path, "wait_on_inherited_set", NULL));
}

CASE(standard_output_can_be_watched) {
    set = MUST(epoll_create1(0));
    SHOW(control(set, EPOLL_CTL_ADD, STDOUT_FILENO, EPOLLOUT));
    show_events(set, -1);
}

CASE(timeouts_and_masks_apply) {
    watch_new_pipe(EPOLLIN);
    struct epoll_event event;
    struct timespec timeout = {0, 10000000};
    sigset_t none = set_of(0);
    long start = now_milliseconds();
    SHOW(epoll_wait(set, &event, 1, 10));
    SHOW(syscall(SYS_epoll_pwait2, set, &event, 1, &timeout, NULL, 8));
    CHECK(now_milliseconds() - start >= 20);
    handle(SIGUSR1, count_signal, SA_RESTART);
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    SHOW(epoll_pwait(set, &event, 1, -1, &none));
    SHOW(signals_seen);
    SHOW(is_blocked(SIGUSR1));
}
