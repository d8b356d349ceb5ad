// Pairs of Unix stream sockets.
#include "harness.h"

#include <sys/socket.h>

static int pair[2];

static void open_pair(int flags) {
    MUST(socketpair(AF_UNIX, SOCK_STREAM | flags, 0, pair));
    handle(SIGPIPE, count_signal, 0);
}

CASE(both_directions_carry_bytes) {
    open_pair(SOCK_NONBLOCK | SOCK_CLOEXEC);
    SHOW(fcntl(pair[0], F_GETFL));
    SHOW(fcntl(pair[1], F_GETFD));
    show_poll(pair[0]);
    show_read(pair[0]);
    SHOW(write(pair[0], "one ", 4));
    SHOW(send(pair[0], "two", 3, 0));
    SHOW(write(pair[1], "back", 4));
    char buffer[8];
    show_bytes("peek", buffer, recv(pair[1], buffer, 2, MSG_PEEK));
    show_read(pair[1]);
    show_read(pair[0]);
}

CASE(ends_are_unnamed_unix_sockets) {
    open_pair(0);
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    SHOW(getsockname(pair[0], (struct sockaddr *)&address, &size));
    say("family %d in %u bytes", address.ss_family, size);
    SHOW(getpeername(pair[0], (struct sockaddr *)&address, &size));
    say("family %d in %u bytes", address.ss_family, size);
    int domain = 0;
    SHOW(getsockopt(pair[0], SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain}));
    SHOW(domain);
    SHOW(S_ISSOCK(stat_fd(pair[0]).st_mode));
}

CASE(arguments_are_checked) {
    SHOW(socketpair(AF_INET, SOCK_STREAM, 0, pair));
    SHOW(socketpair(AF_UNIX, SOCK_STREAM | 0x100, 0, pair));
    SHOW(syscall(SYS_socketpair, AF_UNIX, SOCK_STREAM, 0, bad_pointer()));
    SHOW(dup(STDIN_FILENO));
}

CASE(the_first_write_to_a_closed_peer_fails) {
    open_pair(0);
    MUST(write(pair[1], "last", 4));
    MUST(close(pair[1]));
    show_poll(pair[0]);
    SHOW(write(pair[0], "x", 1));
    SHOW(send(pair[0], "x", 1, MSG_NOSIGNAL));
    SHOW(signals_seen);
    show_read(pair[0]);
    show_read(pair[0]);
}

CASE(closing_with_unread_data_resets) {
    open_pair(0);
    MUST(write(pair[0], "unread", 6));
    MUST(close(pair[1]));
    show_read(pair[0]);
    show_read(pair[0]);
}

CASE(shutdown_closes_one_direction) {
    open_pair(0);
    SHOW(shutdown(pair[0], SHUT_WR));
    show_poll(pair[1]);
    show_read(pair[1]);
    SHOW(write(pair[1], "open", 4));
    show_read(pair[0]);
    SHOW(shutdown(pair[0], SHUT_RD));
    SHOW(write(pair[1], "x", 1));
    show_poll(pair[1]);
}

CASE(an_executed_program_uses_an_end_as_its_streams) {
    open_pair(SOCK_CLOEXEC);
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(dup2(pair[1], STDIN_FILENO));
        MUST(dup2(pair[1], STDOUT_FILENO));
        MUST(execl("/bin/cat", "cat", NULL));
    }
    MUST(close(pair[1]));
    if (MUST(fork()) == 0) {
        send_pattern(pair[0], 4L * MEBIBYTE);
        _exit(shutdown(pair[0], SHUT_WR));
    }
    SHOW(receive_pattern(pair[0]));
    show_exit(child);
}

CASE(sendmmsg_sends_each_message_and_counts_it) {
    int ends[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    struct iovec parts[] = {{"one", 3}, {"three", 5}};
    struct mmsghdr messages[] = {{.msg_hdr = {.msg_iov = &parts[0], .msg_iovlen = 1}},
                                 {.msg_hdr = {.msg_iov = &parts[1], .msg_iovlen = 1}}};
    SHOW(sendmmsg(ends[0], messages, 2, 0));
    say("%u %u", messages[0].msg_len, messages[1].msg_len);
    show_read(ends[1]);
    SHOW(sendmmsg(ends[0], bad_pointer(), 1, 0));
}

CASE(a_small_send_buffer_fills_early) {
    int ends[2];
    int size = 1;
    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    MUST(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &size, sizeof size));
    MUST(getsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &size, &(socklen_t){sizeof size}));
    SHOW(size);
    CHECK(fill_until_blocked(ends[0]) < 32768);
    show_poll(ends[0]);
}
