// Pipes, within a process and between processes.
#include "harness.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

static int reader;
static int writer;

static void open_pipe(int flags) {
    int ends[2];
    MUST(pipe2(ends, flags));
    reader = ends[0];
    writer = ends[1];
}

CASE(bytes_arrive_in_order_and_then_end) {
    int ends[2];
    SHOW(syscall(SYS_pipe, ends));
    SHOW(write(ends[1], "one ", 4));
    struct iovec parts[] = {{"two ", 4}, {"three", 5}};
    SHOW(writev(ends[1], parts, 2));
    int waiting = 0;
    SHOW(ioctl(ends[0], FIONREAD, &waiting));
    SHOW(waiting);
    MUST(close(ends[1]));
    show_read(ends[0]);
    show_read(ends[0]);
}

CASE(ends_are_one_way_and_unseekable) {
    open_pipe(O_CLOEXEC | O_NONBLOCK);
    char byte = 0;
    SHOW(write(reader, "x", 1));
    show_read(writer);
    SHOW(lseek(reader, 0, SEEK_CUR));
    SHOW(pread(reader, &byte, 1, 0));
    SHOW(pwrite(writer, &byte, 1, 0));
    SHOW(ftruncate(writer, 0));
    SHOW(fcntl(reader, F_GETFL));
    SHOW(fcntl(writer, F_GETFL));
    SHOW(fcntl(writer, F_GETFD));
    say("mode %o", stat_fd(reader).st_mode);
    CHECK(stat_fd(reader).st_ino == stat_fd(writer).st_ino);
    ino_t first = stat_fd(reader).st_ino;
    open_pipe(0);
    CHECK(stat_fd(reader).st_ino != first);
}

CASE(bad_arguments_lose_no_data_or_descriptors) {
    int ends[2];
    SHOW(pipe2(ends, O_APPEND));
    SHOW(syscall(SYS_pipe2, bad_pointer(), 0));
    open_pipe(0);
    SHOW(reader);
    SHOW(write(writer, "kept", 4));
    SHOW(write(writer, bad_pointer(), 4));
    SHOW(read(reader, bad_pointer(), 4));
    show_read(reader);
}

CASE(empty_transfers_do_not_block) {
    open_pipe(0);
    char byte = 0;
    SHOW(read(reader, &byte, 0));
    SHOW(write(writer, &byte, 0));
    show_poll(reader);
}

CASE(capacity_is_sixty_four_kibibytes) {
    open_pipe(O_NONBLOCK);
    show_read(reader);
    SHOW(fcntl(writer, F_GETPIPE_SZ));
    SHOW(fill_until_blocked(writer));
    show_poll(writer);
    SHOW(write(writer, "x", 1));
    char buffer[2 * PAGE] = "";
    SHOW(read(reader, buffer, 10));
    SHOW(write(writer, buffer, PIPE_BUF));
    SHOW(read(reader, buffer, PAGE - 10));
    show_poll(writer);
    SHOW(write(writer, buffer, sizeof buffer));
}

CASE(capacity_can_be_changed) {
    open_pipe(0);
    SHOW(fcntl(writer, F_SETPIPE_SZ, 5000));
    SHOW(fcntl(reader, F_GETPIPE_SZ));
    SHOW(fill_until_blocked(writer));
}

CASE(a_blocking_write_finishes_whole) {
    open_pipe(0);
    pid_t child = MUST(fork());
    if (child == 0) {
        _exit(write(writer, map_anonymous(MEBIBYTE), MEBIBYTE) != MEBIBYTE);
    }
    MUST(close(writer));
    char buffer[5000];
    long total = 0;
    for (long size; (size = MUST(read(reader, buffer, sizeof buffer))) > 0;) {
        total += size;
    }
    SHOW(total);
    show_exit(child);
}

CASE(small_writes_never_interleave) {
    open_pipe(0);
    char record[PIPE_BUF - 1];
    for (int child = 0; child < 4; child++) {
        if (MUST(fork()) == 0) {
            memset(record, 'a' + child, sizeof record);
            for (int turn = 0; turn < 200; turn++) {
                REQUIRE(write(writer, record, sizeof record) == sizeof record);
            }
            _exit(0);
        }
    }
    MUST(close(writer));
    int whole = 0;
    size_t filled = 0;
    for (long size; (size = MUST(read(reader, record + filled, sizeof record - filled))) > 0;) {
        filled = (filled + size) % sizeof record;
        whole += filled == 0 && memcmp(record, record + 1, sizeof record - 1) == 0;
    }
    SHOW(whole);
}

CASE(competing_readers_take_each_byte_once) {
    open_pipe(0);
    for (int child = 0; child < 4; child++) {
        if (MUST(fork()) == 0) {
            MUST(close(writer));
            int taken = 0;
            for (char byte; MUST(read(reader, &byte, 1)) == 1;) {
                taken++;
            }
            _exit(taken);
        }
    }
    for (int turn = 0; turn < 250; turn++) {
        MUST(write(writer, "x", 1));
    }
    MUST(close(writer));
    int total = 0;
    for (int status; wait(&status) > 0;) {
        total += WEXITSTATUS(status);
    }
    SHOW(total);
}

static void write_one_byte(void) {
    SHOW(write(writer, "x", 1));
}

CASE(writing_without_readers_raises_sigpipe) {
    open_pipe(0);
    MUST(close(reader));
    show_poll(writer);
    run_in_child(write_one_byte);
    handle(SIGPIPE, count_signal, 0);
    write_one_byte();
    SHOW(signals_seen);
    handle(SIGPIPE, SIG_IGN, 0);
    write_one_byte();
}

CASE(a_blocked_writer_learns_that_the_reader_left) {
    open_pipe(0);
    fill_until_blocked(writer);
    if (MUST(fork()) == 0) {
        pause_milliseconds(20);
        _exit(0);
    }
    MUST(close(reader));
    handle(SIGPIPE, SIG_IGN, 0);
    write_one_byte();
}

CASE(the_end_comes_with_the_last_writer) {
    open_pipe(O_NONBLOCK);
    int copy = MUST(dup(writer));
    MUST(close(writer));
    show_read(reader);
    MUST(write(copy, "last", 4));
    MUST(dup2(STDIN_FILENO, copy));
    show_poll(reader);
    show_read(reader);
    show_poll(reader);
    show_read(reader);
}

CASE(a_killed_writer_wakes_a_blocked_reader) {
    open_pipe(0);
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(write(writer, "dying", 5));
        pause_milliseconds(20);
        MUST(kill(getpid(), SIGKILL));
    }
    MUST(close(writer));
    show_read(reader);
    show_read(reader);
    show_exit(child);
}

CASE(a_writer_killed_at_any_moment_is_closed_by_wait) {
    int ended = 0;
    for (long round = 0; round < 40; round++) {
        open_pipe(O_NONBLOCK);
        pid_t child = MUST(fork());
        if (child == 0) {
            for (long turn = 0; turn < 10000000; turn++) {
                char byte = 0;
                MUST(write(writer, &byte, 1));
                MUST(close(MUST(dup(writer))));
                MUST(read(reader, &byte, 1));
            }
            _exit(0);
        }
        MUST(close(writer));
        MUST(nanosleep(&(struct timespec){0, round * 40000}, NULL));
        kill_and_reap(child);
        char buffer[8];
        MUST(read(reader, buffer, sizeof buffer));
        ended += read(reader, buffer, sizeof buffer) == 0;
        MUST(close(reader));
    }
    SHOW(ended);
}

CASE(megabytes_cross_intact) {
    open_pipe(0);
    pid_t child = MUST(fork());
    if (child == 0) {
        send_pattern(writer, 8L * MEBIBYTE);
        _exit(0);
    }
    MUST(close(writer));
    SHOW(receive_pattern(reader));
    show_exit(child);
}

CASE(ping_pong_loses_no_wake_up) {
    int back[2];
    MUST(pipe(back));
    open_pipe(0);
    int value = 0;
    if (MUST(fork()) == 0) {
        MUST(close(writer));
        while (read(reader, &value, sizeof value) == sizeof value) {
            value++;
            MUST(write(back[1], &value, sizeof value));
        }
        _exit(0);
    }
    for (int turn = 0; turn < 3000; turn++) {
        MUST(write(writer, &value, sizeof value));
        MUST(read(back[0], &value, sizeof value));
    }
    SHOW(value);
}

CASE(closed_pipes_are_reclaimed) {
    int made = 0;
    for (; made < 20000; made++) {
        open_pipe(0);
        MUST(write(writer, "x", 1));
        MUST(close(reader));
        MUST(close(writer));
    }
    SHOW(made);
}

CASE(an_owner_gets_sigio) {
    int ends[2];
    MUST(pipe(ends));
    block(SIGIO);
    sigset_t wanted = set_of(SIGIO);
    MUST(fcntl(ends[0], F_SETOWN, getpid()));
    MUST(fcntl(ends[0], F_SETFL, O_ASYNC));
    CHECK(fcntl(ends[0], F_GETOWN) == getpid() && fcntl(ends[0], F_GETFL) & O_ASYNC);
    for (int i = 0; i < 2; i++) {
        MUST(write(ends[1], "x", 1));
        SHOW(sigtimedwait(&wanted, NULL, &(struct timespec){.tv_sec = 10}));
        show_read(ends[0]);
    }
    MUST(fcntl(ends[0], F_SETFL, 0));
    MUST(write(ends[1], "x", 1));
    SHOW(sigtimedwait(&wanted, NULL, &(struct timespec){.tv_nsec = 20000000}));
}

CASE(the_owner_sets_the_mode_and_owner_of_both_ends) {
    open_pipe(0);
    SHOW(chown(descriptor_path("/dev/fd", writer), getuid(), getgid()));
    SHOW(fchown(reader, -1, -1));
    SHOW(fchmod(writer, 0622));
    say("%o", stat_fd(reader).st_mode);
    MUST(close(reader));
    say("%o", stat_fd(writer).st_mode);
    CHECK(stat_fd(writer).st_uid == getuid());
    CHECK(getuid() == 0 || (fchown(writer, getuid() + 1, -1) < 0 && errno == EPERM));
    MUST(close(writer));
    open_pipe(0);
    say("%o", stat_fd(writer).st_mode);
}
