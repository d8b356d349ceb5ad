// Waiting for TCP connections beside other descriptors, and sharing them among processes.
#include "harness.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/uio.h>

enum {
    PATIENCE = 5000,
    CROWD = 400,
    ROUNDS = 1000,
};

static int listener;
static struct sockaddr_in address;
static int client;
static int server;
static int set;
static int bell[2];

static void start_listening(void) {
    address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    listener = MUST(socket(AF_INET, SOCK_STREAM, 0));
    MUST(bind(listener, (struct sockaddr *)&address, sizeof address));
    MUST(getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
    MUST(listen(listener, 2 * CROWD));
    set = MUST(epoll_create1(0));
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, bell));
}

static int dial(int fd) {
    return connect(fd, (struct sockaddr *)&address, sizeof address);
}

static void add_connection(void) {
    client = MUST(socket(AF_INET, SOCK_STREAM, 0));
    MUST(dial(client));
    server = MUST(accept(listener, NULL, NULL));
}

static void open_connection(void) {
    start_listening();
    add_connection();
}

static void watch(int in_set, int operation, int fd, uint32_t events, uint32_t label) {
    MUST(epoll_ctl(in_set, operation, fd, &(struct epoll_event){events, {.u32 = label}}));
}

static void show_event(int in_set, int patience) {
    struct epoll_event event;
    if (MUST(epoll_wait(in_set, &event, 1, patience)) == 0) {
        say("no event");
    } else {
        say("event %#x for %u", event.events, event.data.u32);
    }
}

static void await_input(int fd) {
    REQUIRE(poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE) == 1);
}

static void write_later(int fd) {
    if (MUST(fork()) == 0) {
        pause_milliseconds(10);
        _exit(write(fd, "x", 1) != 1);
    }
}

static int option_of(int fd, int level, int name) {
    int value = 0;
    MUST(getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}));
    return value;
}

CASE(each_kind_of_wait_ends_for_a_pipe_or_a_connection) {
    open_connection();
    MUST(pipe(bell));
    watch(set, EPOLL_CTL_ADD, server, EPOLLIN, 0);
    watch(set, EPOLL_CTL_ADD, bell[0], EPOLLIN, 1);
    const int readers[] = {server, bell[0]};
    const int writers[] = {client, bell[1]};
    for (int i = 0; i < 2; i++) {
        write_later(writers[i]);
        struct pollfd entries[] = {{server, POLLIN, 0}, {-1, POLLIN, 0}, {bell[0], POLLIN, 0}};
        SHOW(poll(entries, 3, PATIENCE));
        say("%#x %#x", entries[0].revents, entries[2].revents);
        show_read(readers[i]);

        write_later(writers[i]);
        fd_set readable = {0};
        FD_SET(server, &readable);
        FD_SET(bell[0], &readable);
        SHOW(select(FD_SETSIZE, &readable, NULL, NULL, NULL));
        say("%d %d", FD_ISSET(server, &readable), FD_ISSET(bell[0], &readable));
        show_read(readers[i]);

        write_later(writers[i]);
        show_event(set, -1);
        show_read(readers[i]);
    }
    SHOW(poll(&(struct pollfd){server, POLLIN, 0}, 1, 5));
    show_event(set, 5);
}

CASE(a_timer_and_a_new_client_end_a_wait_for_connections) {
    open_connection();
    int timer = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    watch(set, EPOLL_CTL_ADD, server, EPOLLIN, 0);
    watch(set, EPOLL_CTL_ADD, timer, EPOLLIN | EPOLLONESHOT, 1);
    watch(set, EPOLL_CTL_ADD, listener, EPOLLIN, 2);
    MUST(timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 10000000}, NULL));
    show_event(set, PATIENCE);
    if (MUST(fork()) == 0) {
        pause_milliseconds(10);
        _exit(dial(socket(AF_INET, SOCK_STREAM, 0)));
    }
    show_event(set, PATIENCE);
}

CASE(levels_repeat_and_edges_and_single_shots_do_not) {
    open_connection();
    const uint32_t modes[] = {0, EPOLLET, EPOLLONESHOT};
    for (uint32_t i = 0; i < 3; i++) {
        watch(set, EPOLL_CTL_ADD, server, EPOLLIN | modes[i], i);
        show_event(set, 0);
        for (int turn = 0; turn < 2; turn++) {
            MUST(write(client, "x", 1));
            await_input(server);
            show_event(set, turn && modes[i] == EPOLLONESHOT ? 20 : PATIENCE);
            show_event(set, 0);
        }
        watch(set, EPOLL_CTL_MOD, server, EPOLLIN | EPOLLOUT | modes[i], 7);
        show_event(set, 0);
        watch(set, EPOLL_CTL_DEL, server, 0, 0);
        MUST(write(client, "x", 1));
        show_event(set, 5);
        char bytes[3];
        SHOW(recv(server, bytes, sizeof bytes, MSG_WAITALL));
    }
}

CASE(an_edge_tells_that_a_full_connection_has_room) {
    open_connection();
    long pending = fill_until_blocked(client);
    watch(set, EPOLL_CTL_ADD, client, EPOLLOUT | EPOLLET, 0);
    if (MUST(fork()) == 0) {
        pause_milliseconds(10);
        _exit(recv(server, map_anonymous(pending), pending, MSG_WAITALL) != pending);
    }
    show_event(set, PATIENCE);
}

CASE(a_set_is_watched_by_another_and_by_poll) {
    open_connection();
    int outer = MUST(epoll_create1(0));
    watch(outer, EPOLL_CTL_ADD, set, EPOLLIN, 1);
    show_event(outer, 0);
    watch(set, EPOLL_CTL_ADD, server, EPOLLIN, 2);
    for (int turn = 0; turn < 2; turn++) {
        write_later(client);
        show_event(outer, PATIENCE);
        show_event(set, 0);
        show_read(server);
        show_event(outer, 0);
        write_later(client);
        await_input(set);
        show_read(server);
        show_poll(set);
    }
}

static void *report_event(void *unused) {
    show_event(set, PATIENCE);
    return unused;
}

CASE(a_connection_added_during_a_wait_is_heard) {
    open_connection();
    pthread_t thread = start_thread(report_event, NULL);
    pause_milliseconds(10);
    watch(set, EPOLL_CTL_ADD, server, EPOLLIN | EPOLLONESHOT, 1);
    pause_milliseconds(10);
    MUST(write(client, "x", 1));
    join_thread(thread);

    add_connection();
    pid_t child = MUST(fork());
    if (child == 0) {
        report_event(NULL);
        _exit(0);
    }
    pause_milliseconds(10);
    add_connection();
    watch(set, EPOLL_CTL_ADD, server, EPOLLIN, 2);
    show_event(set, 0);
    MUST(write(client, "x", 1));
    show_exit(child);
}

static void *echo_single_shots(void *unused) {
    for (struct epoll_event event; MUST(epoll_wait(set, &event, 1, -1)) && event.data.u32;) {
        char byte;
        int fd = (int)event.data.u32;
        REQUIRE(recv(fd, &byte, 1, MSG_DONTWAIT) == 1);
        watch(set, EPOLL_CTL_MOD, fd, EPOLLIN | EPOLLONESHOT, event.data.u32);
        MUST(write(fd == bell[0] ? server : fd, &byte, 1));
    }
    return unused;
}

CASE(threads_on_one_set_miss_nothing) {
    open_connection();
    MUST(setsockopt(server, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    int stop = MUST(eventfd(0, 0));
    watch(set, EPOLL_CTL_ADD, stop, EPOLLIN, 0);
    watch(set, EPOLL_CTL_ADD, server, EPOLLIN | EPOLLONESHOT, (uint32_t)server);
    watch(set, EPOLL_CTL_ADD, bell[0], EPOLLIN | EPOLLONESHOT, (uint32_t)bell[0]);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        threads[i] = start_thread(echo_single_shots, NULL);
    }
    int echoes = 0;
    for (char byte = 0; echoes < ROUNDS; echoes++) {
        MUST(write(echoes % 3 ? client : bell[1], &byte, 1));
        REQUIRE(read(client, &byte, 1) == 1);
    }
    MUST(eventfd_write(stop, 1));
    for (int i = 0; i < 3; i++) {
        join_thread(threads[i]);
    }
    SHOW(echoes);
}

CASE(hundreds_of_connects_run_at_once) {
    start_listening();
    int clients[CROWD];
    for (int i = 0; i < CROWD; i++) {
        clients[i] = MUST(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
        REQUIRE(dial(clients[i]) < 0 && errno == EINPROGRESS);
        watch(set, EPOLL_CTL_ADD, clients[i], EPOLLIN, (uint32_t)i);
    }
    for (int i = 0; i < CROWD; i++) {
        server = MUST(accept(listener, NULL, NULL));
        MUST(write(server, "x", 1));
        MUST(close(server));
    }
    int greeted = 0;
    for (struct epoll_event events[7]; greeted < CROWD;) {
        int count = MUST(epoll_wait(set, events, 7, PATIENCE));
        REQUIRE(count > 0);
        for (int i = 0; i < count; i++, greeted++) {
            char byte;
            REQUIRE(read(clients[events[i].data.u32], &byte, 1) == 1);
            MUST(close(clients[events[i].data.u32]));
        }
    }
    SHOW(greeted);
}

CASE(what_is_set_before_a_connect_holds_after_it) {
    start_listening();
    client = MUST(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    int duplicate = MUST(dup(client));
    MUST(setsockopt(client, IPPROTO_TCP, TCP_KEEPCNT, &(int){3}, sizeof(int)));
    MUST(setsockopt(client, SOL_SOCKET, SO_SNDBUF, &(int){20000}, sizeof(int)));
    MUST(setsockopt(client, IPPROTO_IP, IP_TTL, &(int){9}, sizeof(int)));
    watch(set, EPOLL_CTL_ADD, client, EPOLLIN | EPOLLET, 1);
    watch(set, EPOLL_CTL_ADD, duplicate, EPOLLOUT | EPOLLONESHOT, 2);
    MUST(dial(client));
    server = MUST(accept(listener, NULL, NULL));
    SHOW(fcntl(client, F_GETFD));
    SHOW(fcntl(duplicate, F_GETFL));
    MUST(close(client));
    SHOW(option_of(duplicate, IPPROTO_TCP, TCP_KEEPCNT));
    SHOW(option_of(duplicate, SOL_SOCKET, SO_SNDBUF));
    SHOW(option_of(duplicate, IPPROTO_IP, IP_TTL));
    SHOW(option_of(duplicate, IPPROTO_TCP, TCP_NODELAY));
    SHOW(option_of(server, IPPROTO_TCP, TCP_NODELAY));
    show_event(set, PATIENCE);
    MUST(write(server, "x", 1));
    show_event(set, PATIENCE);
    show_read(duplicate);
    MUST(close(duplicate));
    show_read(server);
    show_event(set, 0);
}

ROLE(answer_on_standard_input) {
    show_event(atoi(role_arguments[0]), PATIENCE);
    show_read(STDIN_FILENO);
    SHOW(write(STDIN_FILENO, "answer", 6));
}

CASE(a_connection_and_its_set_survive_exec) {
    open_connection();
    watch(set, EPOLL_CTL_ADD, server, EPOLLIN, 1);
    show_event(set, 0);
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(dup2(server, STDIN_FILENO));
        MUST(dup2(set, 50));
        MUST(execl(program_path, program_path, "answer_on_standard_input", "50", NULL));
    }
    MUST(close(server));
    pause_milliseconds(20);
    MUST(write(client, "question", 8));
    show_exit(child);
    show_read(client);
    show_read(client);
}

CASE(a_vfork_child_uses_and_closes_only_its_own_copy) {
    open_connection();
    MUST(write(client, "a", 1));
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): under test
    if (child == 0) {
        // NOLINTNEXTLINE(clang-analyzer-unix.Vfork): Linux allows it
        _exit(poll(&(struct pollfd){server, POLLIN, 0}, 1, PATIENCE) != 1 ||
              write(server, "b", 1) != 1 || close(server) < 0);
    }
    show_exit(child);
    show_read(server);
    show_read(client);
}

struct parcel {
    struct msghdr header;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct cmsghdr *prepare(struct parcel *parcel) {
    static char byte;
    *parcel = (struct parcel){.part = {&byte, 1}};
    parcel->header = (struct msghdr){.msg_iov = &parcel->part,
                                     .msg_iovlen = 1,
                                     .msg_control = parcel->control,
                                     .msg_controllen = sizeof parcel->control};
    return CMSG_FIRSTHDR(&parcel->header);
}

CASE(a_connection_outlives_the_process_that_sent_it) {
    start_listening();
    struct parcel parcel;
    struct cmsghdr *rights = prepare(&parcel);
    pid_t child = MUST(fork());
    if (child == 0) {
        server = MUST(accept(listener, NULL, NULL));
        MUST(setsockopt(server, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)));
        *rights = (struct cmsghdr){CMSG_LEN(sizeof server), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &server, sizeof server);
        _exit(sendmsg(bell[1], &parcel.header, 0) != 1);
    }
    client = MUST(socket(AF_INET, SOCK_STREAM, 0));
    MUST(dial(client));
    show_exit(child);
    MUST(write(client, "waiting", 7));
    MUST(recvmsg(bell[0], &parcel.header, 0));
    memcpy(&server, CMSG_DATA(rights), sizeof server);
    show_read(server);
    SHOW(option_of(server, SOL_SOCKET, SO_KEEPALIVE));
    MUST(close(server));
    show_read(client);
}

CASE(a_connection_that_was_never_used_ends_when_closed) {
    start_listening();
    client = MUST(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
    SHOW(dial(client));
    await_input(listener);
    MUST(close(client));
    show_read(MUST(accept(listener, NULL, NULL)));
}

CASE(a_signal_interrupts_or_restarts_a_read) {
    open_connection();
    handle(SIGALRM, count_signal, 0);
    tick_every(2000);
    show_read(server);
    SHOW(poll(&(struct pollfd){server, POLLIN, 0}, 1, -1));
    watch(set, EPOLL_CTL_ADD, server, EPOLLIN, 0);
    SHOW(epoll_wait(set, &(struct epoll_event){0}, 1, -1));
    handle(SIGALRM, count_signal, SA_RESTART);
    write_later(client);
    show_read(server);
    tick_every(0);
}

CASE(signals_never_interrupt_what_does_not_wait) {
    start_listening();
    handle(SIGALRM, count_signal, SA_RESTART);
    tick_every(200);
    for (int turn = 0; turn < 100 || (turn < 10 * ROUNDS && signals_seen < 5); turn++) {
        client = MUST(socket(AF_INET, SOCK_STREAM, 0));
        MUST(dial(client));
        server = MUST(accept(listener, NULL, NULL));
        char byte = 0;
        REQUIRE(recv(server, &byte, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN);
        REQUIRE(poll(&(struct pollfd){client, POLLOUT, 0}, 1, 0) == 1);
        MUST(write(client, &byte, 1));
        REQUIRE(read(server, &byte, 1) == 1);
        MUST(close(server));
        MUST(close(client));
    }
    tick_every(0);
    CHECK(signals_seen > 0);
}

CASE(input_sends_sigio) {
    open_connection();
    block(SIGIO);
    MUST(fcntl(server, F_SETOWN, getpid()));
    MUST(fcntl(server, F_SETFL, O_ASYNC));
    sigset_t wanted = set_of(SIGIO);
    for (int turn = 0; turn < 2; turn++) {
        MUST(write(client, "x", 1));
        CHECK(sigtimedwait(&wanted, NULL, &(struct timespec){.tv_sec = 5}) == SIGIO);
    }
}

CASE(vectors_cross_whole_and_can_be_peeked_at) {
    open_connection();
    char *large = map_anonymous(MEBIBYTE);
    memset(large, 'L', MEBIBYTE);
    if (MUST(fork()) == 0) {
        MUST(write(client, "ab", 2));
        pause_milliseconds(10);
        struct iovec parts[] = {{"cd", 2}, {NULL, 0}, {large, MEBIBYTE}, {"end", 3}};
        _exit(writev(client, parts, 4) != MEBIBYTE + 5);
    }
    char start[6] = "";
    struct iovec halves[] = {{start, 1}, {start + 1, 4}};
    struct msghdr message = {.msg_iov = halves, .msg_iovlen = 2};
    SHOW(recvmsg(server, &message, MSG_PEEK | MSG_WAITALL));
    say("%s", start);
    SHOW(recv(server, NULL, MEBIBYTE + 3, MSG_TRUNC | MSG_WAITALL));
    show_bytes("end", start, recv(server, start, 4, MSG_WAITALL));
}

CASE(a_reset_is_reported_after_the_bytes_before_it) {
    open_connection();
    MUST(write(server, "last", 4));
    await_input(client);
    MUST(setsockopt(server, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
    MUST(close(server));
    char bytes[9];
    show_bytes("first", bytes, recv(client, bytes, sizeof bytes, MSG_WAITALL));
    show_read(client);
    show_read(client);
    SHOW(getpeername(client, (struct sockaddr *)&address, &(socklen_t){sizeof address}));
}
