// TCP on the loopback. Ports are chosen by bind, and never printed.
#include "harness.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

// The port has the same offset in both families.
union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static int listener;
static int client;
static int server;

static union address parse(const char *text, in_port_t port) {
    union address address = {.v6 = {.sin6_port = port}};
    address.any.sa_family = strchr(text, ':') != NULL ? AF_INET6 : AF_INET;
    void *host = address.any.sa_family == AF_INET ? (void *)&address.v4.sin_addr
                                                  : (void *)&address.v6.sin6_addr;
    REQUIRE(inet_pton(address.any.sa_family, text, host) == 1);
    return address;
}

static int new_socket(const char *text, int flags) {
    return MUST(socket(parse(text, 0).any.sa_family, SOCK_STREAM | flags, 0));
}

static int bind_to(int fd, const char *text, in_port_t port) {
    union address address = parse(text, port);
    return bind(fd, &address.any, sizeof address);
}

static int connect_to(int fd, const char *text, in_port_t port) {
    union address address = parse(text, port);
    return connect(fd, &address.any, sizeof address);
}

static in_port_t port_of(int fd) {
    union address address = {0};
    MUST(getsockname(fd, &address.any, &(socklen_t){sizeof address}));
    return address.v4.sin_port;
}

static void show_address(const char *label, const union address *address, socklen_t size) {
    char text[INET6_ADDRSTRLEN];
    const void *host = address->any.sa_family == AF_INET ? (const void *)&address->v4.sin_addr
                                                         : (const void *)&address->v6.sin6_addr;
    REQUIRE(inet_ntop(address->any.sa_family, host, text, sizeof text) != NULL);
    say("%s is %s, %s a port, in %u bytes", label, text, address->v4.sin_port ? "with" : "without",
        size);
}

static void show_names(int fd) {
    union address address = {0};
    socklen_t size = sizeof address;
    MUST(getsockname(fd, &address.any, &size));
    show_address("local", &address, size);
    if (getpeername(fd, &address.any, &size) == 0) {
        show_address("peer", &address, size);
    } else {
        say("getpeername = %s", error_name(errno));
    }
}

static int get_option(int fd, int level, int name) {
    int value = 0;
    return getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}) == 0 ? value : -1;
}

static int set_option(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value);
}

static void await(int fd, short events) {
    REQUIRE(poll(&(struct pollfd){fd, events, 0}, 1, 5000) == 1);
}

static void require_ipv6(void) {
    int fd = socket(AF_INET6, SOCK_STREAM, 0);
    if (fd < 0 || bind_to(fd, "::1", 0) != 0) {
        skip("IPv6 on the loopback");
    }
    MUST(close(fd));
}

static void listen_on(const char *text) {
    listener = new_socket(text, 0);
    MUST(bind_to(listener, text, 0));
    MUST(listen(listener, 128));
}

static void connect_through(const char *text) {
    client = new_socket(text, 0);
    MUST(connect_to(client, text, port_of(listener)));
    server = MUST(accept(listener, NULL, NULL));
}

static void open_connection(void) {
    listen_on("127.0.0.1");
    connect_through("127.0.0.1");
    handle(SIGPIPE, count_signal, 0);
}

static void converse(const char *text) {
    connect_through(text);
    show_names(listener);
    show_names(client);
    show_names(server);
    SHOW(write(client, "ping", 4));
    show_read(server);
    SHOW(send(server, "pong", 4, 0));
    show_read(client);
    MUST(close(server));
    show_read(client);
}

CASE(ipv4_carries_a_conversation) {
    listen_on("127.0.0.1");
    converse("127.0.0.1");
}

CASE(ipv6_carries_a_conversation) {
    require_ipv6();
    listen_on("::1");
    converse("::1");
}

CASE(a_wildcard_listener_answers_on_any_loopback_address) {
    listen_on("0.0.0.0");
    converse("127.0.0.2");
}

CASE(a_dual_stack_listener_maps_ipv4_clients) {
    require_ipv6();
    listener = new_socket("::", 0);
    MUST(set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0));
    MUST(bind_to(listener, "::", 0));
    MUST(listen(listener, 8));
    converse("127.0.0.1");
    converse("::1");
    SHOW(bind_to(new_socket("0.0.0.0", 0), "0.0.0.0", port_of(listener)));
}

CASE(a_v6only_listener_leaves_ipv4_free) {
    require_ipv6();
    int holder = new_socket("127.0.0.1", 0);
    MUST(bind_to(holder, "127.0.0.1", 0));
    listener = new_socket("::", 0);
    MUST(set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 1));
    SHOW(bind_to(listener, "::", port_of(holder)));
    MUST(listen(listener, 8));
    SHOW(connect_to(new_socket("127.0.0.1", 0), "127.0.0.1", port_of(listener)));
}

CASE(a_new_socket_is_unconnected) {
    int fd = new_socket("127.0.0.1", SOCK_NONBLOCK | SOCK_CLOEXEC);
    SHOW(fcntl(fd, F_GETFL));
    SHOW(fcntl(fd, F_GETFD));
    SHOW(S_ISSOCK(stat_fd(fd).st_mode));
    show_names(fd);
    show_poll(fd);
    show_read(fd);
    SHOW(send(fd, "x", 1, MSG_NOSIGNAL));
    SHOW(accept(fd, NULL, NULL));
    SHOW(lseek(fd, 0, SEEK_SET));
    SHOW(shutdown(fd, SHUT_RDWR));
}

CASE(arguments_are_checked) {
    open_connection();
    int fd = new_socket("127.0.0.1", 0);
    union address address = parse("127.0.0.1", 0);
    SHOW(socket(12345, SOCK_STREAM, 0));
    SHOW(socket(AF_INET, SOCK_STREAM | 0x100, 0));
    SHOW(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP));
    SHOW(bind(fd, &address.any, 4));
    SHOW(bind(fd, bad_pointer(), sizeof address));
    SHOW(bind_to(fd, "::1", 0));
    SHOW(connect(fd, bad_pointer(), sizeof address));
    SHOW(connect_to(client, "127.0.0.1", port_of(listener)));
    SHOW(listen(client, 1));
    SHOW(listen(STDOUT_FILENO, 1));
    SHOW(listen(CLOSED_FD, 1));
    SHOW(shutdown(client, 77));
    SHOW(getsockname(fd, bad_pointer(), &(socklen_t){sizeof address}));
    SHOW(getsockname(fd, &address.any, bad_pointer()));
    SHOW(send(client, bad_pointer(), 4, 0));
    SHOW(sendmsg(client, bad_pointer(), 0));
    MUST(write(client, "kept", 4));
    SHOW(recv(server, bad_pointer(), 4, 0));
    show_read(server);
}

CASE(a_port_is_bound_once_until_closed) {
    listen_on("127.0.0.1");
    in_port_t port = port_of(listener);
    int second = new_socket("127.0.0.1", 0);
    SHOW(bind_to(listener, "127.0.0.1", 0));
    SHOW(bind_to(second, "127.0.0.1", port));
    MUST(set_option(second, SOL_SOCKET, SO_REUSEADDR, 1));
    SHOW(bind_to(second, "0.0.0.0", port));
    MUST(close(listener));
    SHOW(bind_to(second, "127.0.0.1", port));
}

CASE(reuseaddr_lets_a_server_restart_beside_old_connections) {
    listener = new_socket("127.0.0.1", 0);
    MUST(set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1));
    MUST(bind_to(listener, "127.0.0.1", 0));
    MUST(listen(listener, 8));
    connect_through("127.0.0.1");
    MUST(close(listener));
    listener = new_socket("127.0.0.1", 0);
    MUST(set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1));
    SHOW(bind_to(listener, "127.0.0.1", port_of(server)));
    SHOW(listen(listener, 8));
}

CASE(listening_binds_an_unbound_socket) {
    listener = new_socket("127.0.0.1", 0);
    SHOW(listen(listener, 1));
    show_names(listener);
}

CASE(accept_reports_the_client_and_applies_flags) {
    listen_on("127.0.0.1");
    MUST(fcntl(listener, F_SETFL, O_NONBLOCK));
    show_poll(listener);
    SHOW(accept(listener, NULL, NULL));
    client = new_socket("127.0.0.1", 0);
    MUST(connect_to(client, "127.0.0.1", port_of(listener)));
    MUST(write(client, "early", 5));
    await(listener, POLLIN);
    show_poll(listener);
    SHOW(accept4(listener, NULL, NULL, 0x1));
    union address peer = {0};
    socklen_t size = sizeof peer;
    server = MUST(accept4(listener, &peer.any, &size, SOCK_CLOEXEC));
    show_address("client", &peer, size);
    CHECK(peer.v4.sin_port == port_of(client) && port_of(server) == port_of(listener));
    SHOW(fcntl(server, F_GETFL));
    SHOW(fcntl(server, F_GETFD));
    show_read(server);
    size = 2;
    SHOW(getpeername(server, &peer.any, &size));
    SHOW(size);
}

CASE(a_port_without_a_listener_refuses) {
    int holder = new_socket("127.0.0.1", 0);
    MUST(bind_to(holder, "127.0.0.1", 0));
    SHOW(connect_to(new_socket("127.0.0.1", 0), "127.0.0.1", port_of(holder)));
    client = new_socket("127.0.0.1", SOCK_NONBLOCK);
    SHOW(connect_to(client, "127.0.0.1", port_of(holder)));
    await(client, POLLOUT);
    show_poll(client);
    say("%s", error_name(get_option(client, SOL_SOCKET, SO_ERROR)));
    say("%s", error_name(get_option(client, SOL_SOCKET, SO_ERROR)));
}

CASE(a_nonblocking_connect_completes) {
    listen_on("127.0.0.1");
    client = new_socket("127.0.0.1", SOCK_NONBLOCK);
    SHOW(connect_to(client, "127.0.0.1", port_of(listener)));
    await(client, POLLOUT);
    show_poll(client);
    SHOW(get_option(client, SOL_SOCKET, SO_ERROR));
    SHOW(connect_to(client, "127.0.0.1", port_of(listener)));
    SHOW(connect_to(client, "127.0.0.1", port_of(listener)));
    show_read(client);
}

CASE(a_half_close_leaves_the_other_direction_open) {
    open_connection();
    MUST(write(client, "request", 7));
    SHOW(shutdown(client, SHUT_WR));
    await(server, POLLRDHUP);
    show_poll(server);
    show_read(server);
    show_read(server);
    SHOW(write(client, "x", 1));
    SHOW(send(client, "x", 1, MSG_NOSIGNAL));
    SHOW(signals_seen);
    MUST(write(server, "reply", 5));
    MUST(close(server));
    await(client, POLLRDHUP);
    show_poll(client);
    show_read(client);
    show_read(client);
}

CASE(closing_with_unread_data_resets) {
    open_connection();
    MUST(write(client, "unread", 6));
    await(server, POLLIN);
    MUST(close(server));
    await(client, POLLIN);
    show_poll(client);
    show_read(client);
    show_read(client);
    SHOW(write(client, "x", 1));
    SHOW(signals_seen);
}

CASE(a_zero_linger_resets) {
    open_connection();
    struct linger linger = {1, 0};
    SHOW(setsockopt(server, SOL_SOCKET, SO_LINGER, &linger, sizeof linger));
    MUST(close(server));
    show_read(client);
}

CASE(the_second_write_to_a_closed_peer_fails) {
    open_connection();
    MUST(close(server));
    await(client, POLLIN);
    show_poll(client);
    SHOW(write(client, "x", 1));
    await(client, POLLERR);
    SHOW(write(client, "x", 1));
    SHOW(signals_seen);
}

CASE(closing_a_listener_resets_waiting_clients) {
    listen_on("127.0.0.1");
    client = new_socket("127.0.0.1", 0);
    MUST(connect_to(client, "127.0.0.1", port_of(listener)));
    await(listener, POLLIN);
    MUST(close(listener));
    show_read(client);
}

static void *accept_one(void *unused) {
    SHOW(accept(listener, NULL, NULL));
    return unused;
}

static void *read_client(void *unused) {
    show_read(client);
    return unused;
}

CASE(shutdown_wakes_blocked_threads) {
    open_connection();
    pthread_t thread = start_thread(accept_one, NULL);
    pause_milliseconds(20);
    MUST(shutdown(listener, SHUT_RDWR));
    join_thread(thread);
    thread = start_thread(read_client, NULL);
    pause_milliseconds(20);
    MUST(shutdown(client, SHUT_RD));
    join_thread(thread);
}

CASE(receive_flags_peek_wait_and_poll) {
    open_connection();
    char buffer[16];
    SHOW(recv(server, buffer, sizeof buffer, MSG_DONTWAIT));
    MUST(write(client, "abc", 3));
    show_bytes("peek", buffer, recv(server, buffer, sizeof buffer, MSG_PEEK));
    int waiting = 0;
    MUST(ioctl(server, FIONREAD, &waiting));
    SHOW(waiting);
    if (MUST(fork()) == 0) {
        pause_milliseconds(20);
        MUST(write(client, "defgh", 5));
        _exit(0);
    }
    MUST(close(client));
    show_bytes("all", buffer, recv(server, buffer, 6, MSG_WAITALL));
    show_bytes("rest", buffer, recv(server, buffer, 6, MSG_WAITALL));
}

CASE(messages_scatter_and_carry_no_address) {
    open_connection();
    char buffer[8] = "........";
    struct iovec out[] = {{"abc", 3}, {"de", 2}};
    struct iovec in[] = {{buffer, 2}, {buffer + 4, 4}};
    union address from;
    struct msghdr sent = {.msg_iov = out, .msg_iovlen = 2};
    struct msghdr received = {
        .msg_name = &from, .msg_namelen = sizeof from, .msg_iov = in, .msg_iovlen = 2};
    SHOW(sendmsg(client, &sent, 0));
    SHOW(recvmsg(server, &received, 0));
    show_bytes("buffer", buffer, sizeof buffer);
    SHOW(received.msg_namelen);
    SHOW(received.msg_flags);
    socklen_t size = sizeof from;
    SHOW(sendto(client, "x", 1, 0, NULL, 0));
    SHOW(recvfrom(server, buffer, sizeof buffer, 0, &from.any, &size));
    SHOW(size);
}

CASE(timeouts_end_blocking_calls) {
    open_connection();
    struct timeval timeout = {0, 20000};
    SHOW(setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout));
    SHOW(setsockopt(listener, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout));
    SHOW(setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout));
    long start = now_milliseconds();
    show_read(server);
    SHOW(accept(listener, NULL, NULL));
    CHECK(now_milliseconds() - start >= 20);
    char *data = map_anonymous(MEBIBYTE);
    for (int turn = 0; write(client, data, MEBIBYTE) > 0; turn++) {
        REQUIRE(turn < 256);
    }
    CHECK(errno == EAGAIN);
    struct timeval stored = {1, 1};
    SHOW(getsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &stored, &(socklen_t){sizeof stored}));
    SHOW(stored.tv_usec);
}

CASE(options_are_stored_and_inherited) {
    listen_on("127.0.0.1");
    SHOW(get_option(listener, SOL_SOCKET, SO_TYPE));
    SHOW(get_option(listener, SOL_SOCKET, SO_DOMAIN));
    SHOW(get_option(listener, SOL_SOCKET, SO_PROTOCOL));
    SHOW(get_option(listener, SOL_SOCKET, SO_ACCEPTCONN));
    SHOW(get_option(listener, IPPROTO_TCP, TCP_NODELAY));
    SHOW(set_option(listener, IPPROTO_TCP, TCP_NODELAY, 5));
    SHOW(set_option(listener, SOL_SOCKET, SO_KEEPALIVE, 1));
    SHOW(set_option(listener, IPPROTO_TCP, TCP_KEEPIDLE, 77));
    connect_through("127.0.0.1");
    SHOW(get_option(server, IPPROTO_TCP, TCP_NODELAY));
    SHOW(get_option(server, SOL_SOCKET, SO_KEEPALIVE));
    SHOW(get_option(server, IPPROTO_TCP, TCP_KEEPIDLE));
    SHOW(get_option(server, SOL_SOCKET, SO_ACCEPTCONN));
    CHECK(get_option(client, SOL_SOCKET, SO_SNDBUF) > 0);
    SHOW(set_option(client, SOL_SOCKET, SO_RCVBUF, 32768));
    CHECK(get_option(client, SOL_SOCKET, SO_RCVBUF) >= 32768);
}

CASE(options_check_their_arguments) {
    int fd = new_socket("127.0.0.1", 0);
    SHOW(set_option(fd, SOL_SOCKET, 12345, 1));
    SHOW(get_option(fd, IPPROTO_TCP, 12345));
    SHOW(set_option(fd, SOL_SOCKET, SO_TYPE, 1));
    SHOW(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, "x", 1));
    SHOW(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, bad_pointer(), 4));
    SHOW(getsockopt(fd, SOL_SOCKET, SO_TYPE, bad_pointer(), &(socklen_t){4}));
    SHOW(get_option(STDOUT_FILENO, SOL_SOCKET, SO_TYPE));
}

CASE(epoll_registered_before_connect_sees_every_edge) {
    listen_on("127.0.0.1");
    client = new_socket("127.0.0.1", SOCK_NONBLOCK);
    int set = MUST(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET};
    MUST(epoll_ctl(set, EPOLL_CTL_ADD, client, &event));
    for (int step = 0; step < 4; step++) {
        if (step == 1) {
            SHOW(connect_to(client, "127.0.0.1", port_of(listener)));
            server = MUST(accept(listener, NULL, NULL));
        } else if (step == 2) {
            MUST(write(server, "x", 1));
        } else if (step == 3) {
            MUST(close(server));
        }
        SHOW(epoll_wait(set, &event, 1, 5000));
        say("events %#x", event.events);
        SHOW(epoll_wait(set, &event, 1, 0));
    }
}

CASE(a_full_connection_becomes_writable_again) {
    open_connection();
    long pending = fill_until_blocked(client);
    char *buffer = map_anonymous(pending);
    CHECK(recv(server, buffer, pending, MSG_WAITALL) == pending);
    await(client, POLLOUT);
    SHOW(send(client, "x", 1, MSG_DONTWAIT));
}

CASE(megabytes_cross_in_both_directions) {
    open_connection();
    pid_t child = MUST(fork());
    if (child == 0) {
        send_pattern(client, receive_pattern(client));
        _exit(0);
    }
    MUST(close(client));
    send_pattern(server, 8L * MEBIBYTE);
    MUST(shutdown(server, SHUT_WR));
    SHOW(receive_pattern(server));
    show_exit(child);
}

CASE(sendfile_serves_a_file) {
    open_connection();
    int file = open_new("file", "");
    send_pattern(file, MEBIBYTE);
    if (MUST(fork()) == 0) {
        for (off_t offset = 0; offset < MEBIBYTE;) {
            MUST(sendfile(server, file, &offset, MEBIBYTE));
        }
        _exit(0);
    }
    MUST(close(server));
    SHOW(receive_pattern(client));
}

CASE(a_killed_server_frees_its_port_and_ends_its_connections) {
    open_connection();
    in_port_t port = port_of(listener);
    pid_t child = MUST(fork());
    if (child == 0) {
        wait_to_be_killed();
    }
    MUST(close(listener));
    MUST(close(server));
    kill_and_reap(child);
    SHOW(connect_to(new_socket("127.0.0.1", 0), "127.0.0.1", port));
    show_read(client);
}

CASE(forked_workers_share_a_listener) {
    listen_on("127.0.0.1");
    pid_t workers[3];
    for (int index = 0; index < 3; index++) {
        workers[index] = MUST(fork());
        while (workers[index] == 0) {
            server = MUST(accept(listener, NULL, NULL));
            MUST(write(server, "x", 1));
            MUST(close(server));
        }
    }
    int served = 0;
    for (int turn = 0; turn < 300; turn++) {
        char reply[2];
        client = new_socket("127.0.0.1", 0);
        MUST(connect_to(client, "127.0.0.1", port_of(listener)));
        served += recv(client, reply, sizeof reply, MSG_WAITALL) == 1;
        MUST(close(client));
    }
    for (int index = 0; index < 3; index++) {
        kill_and_reap(workers[index]);
    }
    SHOW(served);
}

static void show_received(int flags) {
    char bytes[16];
    long size = recv(server, bytes, sizeof bytes, flags | MSG_DONTWAIT);
    if (size < 0) {
        say("recv = %s", error_name(errno));
    } else {
        show_bytes("received", bytes, size);
    }
}

static void show_mark(void) {
    int waiting = 0;
    MUST(ioctl(server, FIONREAD, &waiting));
    say("%d to read, at the mark: %d", waiting, sockatmark(server));
    show_poll(server);
}

static void send_around_an_urgent_byte(void) {
    MUST(set_option(client, IPPROTO_TCP, TCP_NODELAY, 1));
    SHOW(send(client, "ab!", 3, MSG_OOB));
    SHOW(send(client, "cd", 2, 0));
    await(server, POLLPRI);
    pause_milliseconds(20);
}

CASE(an_urgent_byte_is_read_apart_and_reads_stop_at_its_mark) {
    open_connection();
    handle(SIGURG, count_signal, SA_RESTART);
    MUST(fcntl(server, F_SETOWN, getpid()));
    show_received(MSG_OOB);
    send_around_an_urgent_byte();
    SHOW(signals_seen);
    show_mark();
    show_received(MSG_OOB | MSG_PEEK);
    show_received(MSG_OOB);
    show_received(MSG_OOB);
    show_received(MSG_WAITALL);
    show_mark();
    show_received(MSG_PEEK);
    show_received(0);
    show_mark();
}

CASE(an_urgent_byte_can_stay_in_line) {
    open_connection();
    MUST(set_option(server, SOL_SOCKET, SO_OOBINLINE, 1));
    send_around_an_urgent_byte();
    show_received(MSG_OOB);
    show_mark();
    show_received(0);
    show_mark();
    show_received(0);
    show_mark();
}

CASE(a_later_urgent_byte_moves_the_mark) {
    open_connection();
    int watcher = MUST(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLPRI};
    MUST(epoll_ctl(watcher, EPOLL_CTL_ADD, server, &event));
    SHOW(send(client, "?", 1, MSG_OOB));
    SHOW(epoll_wait(watcher, &event, 1, 5000));
    show_mark();
    send_around_an_urgent_byte();
    send_around_an_urgent_byte();
    show_received(MSG_OOB);
    show_received(0);
    show_received(0);
    show_received(0);
}

static void show_option(int fd, int level, int name, int value) {
    int before = get_option(fd, level, name);
    const char *outcome = set_option(fd, level, name, value) == 0 ? "set" : error_name(errno);
    say("%d/%d to %d: %s, changed: %d", level, name, value, outcome,
        get_option(fd, level, name) != before);
}

CASE(tuning_options_keep_to_their_ranges) {
    require_ipv6();
    int fd = new_socket("::1", 0);
    static const int settings[][3] = {
        {IPPROTO_TCP, TCP_SYNCNT, 0},    {IPPROTO_TCP, TCP_SYNCNT, 77},
        {IPPROTO_TCP, TCP_SYNCNT, 128},  {IPPROTO_TCP, TCP_LINGER2, -5},
        {IPPROTO_TCP, TCP_LINGER2, -1},  {IPPROTO_TCP, TCP_LINGER2, 120},
        {IPPROTO_TCP, TCP_LINGER2, 500}, {IPPROTO_TCP, TCP_WINDOW_CLAMP, 50000},
        {SOL_SOCKET, SO_DONTROUTE, 7},   {SOL_SOCKET, SO_DONTROUTE, 1},
        {SOL_SOCKET, SO_DONTROUTE, 0},   {SOL_SOCKET, SO_MAX_PACING_RATE, 9000},
        {SOL_SOCKET, SO_SNDLOWAT, 2},    {IPPROTO_IPV6, IPV6_MTU, 1279},
        {IPPROTO_IPV6, IPV6_MTU, 1280},  {IPPROTO_IPV6, IPV6_FREEBIND, 1},
        {IPPROTO_IP, IP_FREEBIND, 1},    {IPPROTO_IPV6, IPV6_RECVPATHMTU, 1},
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        show_option(fd, settings[i][0], settings[i][1], settings[i][2]);
    }
    char name[16] = "";
    SHOW(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", 4));
    SHOW(setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "no such", 7));
    SHOW(getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name, &(socklen_t){sizeof name}));
    say("%s", name);
}

CASE(a_connection_has_a_path_mtu_and_no_ip_options) {
    open_connection();
    char options[40];
    socklen_t size = sizeof options;
    SHOW(get_option(listener, IPPROTO_IP, IP_MTU));
    SHOW(get_option(client, IPPROTO_IP, IP_MTU));
    SHOW(getsockopt(server, IPPROTO_IP, IP_OPTIONS, options, &size));
    SHOW(size);
}
