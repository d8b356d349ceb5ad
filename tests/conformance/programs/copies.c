// Moving bytes between descriptors, and flushing them.
#include "harness.h"

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/uio.h>

CASE(copy_file_range_follows_both_offsets) {
    int from = open_new("from", "0123456789");
    int to = open_new("to", "");
    off_t from_offset = 6;
    off_t to_offset = 1;
    SHOW(copy_file_range(from, NULL, to, NULL, 4, 0));
    SHOW(copy_file_range(from, &from_offset, to, &to_offset, 100, 0));
    say("%ld %ld %ld %ld", from_offset, to_offset, lseek(from, 0, SEEK_CUR),
        lseek(to, 0, SEEK_CUR));
    SHOW(copy_file_range(from, &from_offset, to, NULL, 100, 0));
    show_file("to");
    SHOW(copy_file_range(from, NULL, from, &to_offset, 4, 0));
    SHOW(copy_file_range(from, NULL, to, NULL, 1, 1));
    SHOW(copy_file_range(from, NULL, MUST(open("to", O_WRONLY | O_APPEND)), NULL, 1, 0));
    SHOW(copy_file_range(MUST(open(".", O_RDONLY)), NULL, to, NULL, 1, 0));
    int ends[2];
    MUST(pipe(ends));
    SHOW(copy_file_range(from, NULL, ends[1], NULL, 1, 0));
}

CASE(splice_needs_a_pipe_on_one_side) {
    int file = open_new("file", "0123456789");
    int first[2];
    int second[2];
    MUST(pipe(first));
    MUST(pipe(second));
    off_t offset = 2;
    SHOW(splice(first[0], NULL, second[1], NULL, 4, SPLICE_F_NONBLOCK));
    SHOW(splice(file, &offset, first[1], NULL, 5, 0));
    SHOW(tee(first[0], second[1], 3, 0));
    SHOW(splice(first[0], NULL, second[1], NULL, 2, 0));
    show_read(second[0]);
    SHOW(splice(first[0], NULL, file, &offset, 100, 0));
    say("%ld %ld", offset, lseek(file, 0, SEEK_CUR));
    show_file("file");
    SHOW(splice(file, NULL, open_new("other", ""), NULL, 1, 0));
    SHOW(splice(first[0], &offset, file, NULL, 1, 0));
    SHOW(splice(first[0], NULL, first[1], NULL, 1, 0));
    SHOW(tee(file, first[1], 1, 0));
    SHOW(vmsplice(first[1], &(struct iovec){"gift", 4}, 1, 0));
    char bytes[8];
    show_bytes("taken", bytes, vmsplice(first[0], &(struct iovec){bytes, sizeof bytes}, 1, 0));
    MUST(close(first[1]));
    SHOW(splice(first[0], NULL, file, NULL, 1, 0));
}

CASE(splice_relays_a_stream_whole) {
    int sockets[2];
    int relay[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    MUST(pipe(relay));
    pid_t child = MUST(fork());
    if (child == 0) {
        send_pattern(sockets[1], 2L * MEBIBYTE);
        _exit(0);
    }
    MUST(close(sockets[1]));
    int file = open_new("file", "");
    for (long left; (left = MUST(splice(sockets[0], NULL, relay[1], NULL, MEBIBYTE, 0))) > 0;) {
        while (left > 0) {
            left -= MUST(splice(relay[0], NULL, file, NULL, (size_t)left, 0));
        }
    }
    show_exit(child);
    int copy = open_new("copy", "");
    off_t offset = 0;
    while (MUST(copy_file_range(file, &offset, copy, NULL, MEBIBYTE, 0)) > 0) {
    }
    SHOW(receive_pattern(MUST(open("copy", O_RDONLY))));
}

enum {
    TAKERS = 3,
    SHARED_BYTES = 2 * MEBIBYTE,
    SHARE_SIZE = 1000,
};

static long sum_of_bytes(int fd, long *count) {
    long sum = 0;
    unsigned char bytes[SHARE_SIZE];
    for (long size; (size = MUST(read(fd, bytes, sizeof bytes))) > 0; *count += size) {
        for (long i = 0; i < size; i++) {
            sum += bytes[i];
        }
    }
    return sum;
}

// The first of those who share a source reads it, and the others splice it.
static _Noreturn void take_a_share(int taker, int source, int sink) {
    char bytes[SHARE_SIZE];
    for (long size = 1; size > 0;) {
        if (taker == 0) {
            size = MUST(read(source, bytes, sizeof bytes));
            REQUIRE(write(sink, bytes, (size_t)size) == size);
        } else {
            size = MUST(splice(source, NULL, sink, NULL, SHARE_SIZE, 0));
        }
    }
    _exit(0);
}

static void share_out(const int source[2], const int sink[2]) {
    if (MUST(fork()) == 0) {
        send_pattern(source[1], SHARED_BYTES);
        _exit(0);
    }
    MUST(close(source[1]));
    for (int taker = 0; taker < TAKERS; taker++) {
        if (MUST(fork()) == 0) {
            take_a_share(taker, source[0], sink[1]);
        }
    }
    MUST(close(sink[1]));
    long count = 0;
    long sum = sum_of_bytes(sink[0], &count);
    say("%ld bytes that add up to %ld", count, sum);
    for (int status; wait(&status) > 0;) {
        show_status(status);
    }
}

CASE(each_byte_of_a_shared_pipe_is_spliced_or_read_once) {
    int source[2];
    int sink[2];
    MUST(pipe(source));
    MUST(pipe(sink));
    share_out(source, sink);
    MUST(pipe(source));
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sink));
    share_out(source, sink);
}

CASE(each_byte_of_a_shared_socket_is_spliced_or_read_once) {
    int source[2];
    int sink[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, source));
    MUST(pipe(sink));
    share_out(source, sink);
}

CASE(a_splice_that_waits_for_room_leaves_its_source_to_others) {
    int source[2];
    int sink[2];
    MUST(pipe(source));
    MUST(pipe2(sink, O_NONBLOCK));
    fill_until_blocked(sink[1]);
    MUST(fcntl(sink[1], F_SETFL, 0));
    MUST(write(source[1], "first", 5));
    pid_t child = MUST(fork());
    if (child == 0) {
        _exit(MUST(splice(source[0], NULL, sink[1], NULL, PAGE, 0)));
    }
    SHOW(splice(source[0], NULL, sink[1], NULL, PAGE, SPLICE_F_NONBLOCK));
    handle(SIGALRM, count_signal, 0);
    tick_every(20000);
    SHOW(splice(source[0], NULL, sink[1], NULL, PAGE, 0));
    tick_every(0);
    show_read(source[0]);
    MUST(write(source[1], "the second", 10));
    char page[PAGE];
    MUST(read(sink[0], page, sizeof page));
    show_exit(child);
}

CASE(writes_take_flags) {
    int file = open_new("file", "");
    char bytes[8];
    SHOW(pwritev2(file, &(struct iovec){"text", 4}, 1, 0, RWF_DSYNC));
    show_bytes("read", bytes, preadv2(file, &(struct iovec){bytes, sizeof bytes}, 1, 0, RWF_HIPRI));
}

CASE(an_event_descriptor_is_refused_before_any_wait) {
    int ends[2];
    MUST(pipe(ends));
    int counter = MUST(eventfd(1, 0));
    SHOW(splice(ends[0], NULL, counter, NULL, 8, 0));
    SHOW(splice(counter, NULL, ends[1], NULL, 8, 0));
}
