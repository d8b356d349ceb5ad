// Moving bytes between descriptors, and flushing them.
#include "harness.h"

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

CASE(writes_take_flags) {
    int file = open_new("file", "");
    char bytes[8];
    SHOW(pwritev2(file, &(struct iovec){"text", 4}, 1, 0, RWF_DSYNC));
    show_bytes("read", bytes, preadv2(file, &(struct iovec){bytes, sizeof bytes}, 1, 0, RWF_HIPRI));
}
