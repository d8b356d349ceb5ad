// Unix sockets with names, messages and passed descriptors.
#include "harness.h"

#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

struct name {
    struct sockaddr_un address;
    socklen_t size;
};

// A leading @ stands for the NUL of an abstract name.
static struct name name_of(const char *text) {
    struct name name = {{.sun_family = AF_UNIX},
                        offsetof(struct sockaddr_un, sun_path) + strlen(text)};
    memcpy(name.address.sun_path, text, strlen(text));
    name.address.sun_path[0] = text[0] == '@' ? '\0' : text[0];
    return name;
}

static int bind_to(int fd, const char *text) {
    struct name name = name_of(text);
    return bind(fd, (struct sockaddr *)&name.address, name.size);
}

static int connect_to(int fd, const char *text) {
    struct name name = name_of(text);
    return connect(fd, (struct sockaddr *)&name.address, name.size);
}

static int bound(int type, const char *text) {
    int fd = MUST(socket(AF_UNIX, type, 0));
    MUST(bind_to(fd, text));
    return fd;
}

static void show_name(const struct name *name) {
    show_bytes("name", name->address.sun_path, (long)name->size - (long)sizeof(sa_family_t));
}

static void show_names(int fd) {
    struct name own = {.size = sizeof own.address};
    struct name peer = own;
    MUST(getsockname(fd, (struct sockaddr *)&own.address, &own.size));
    MUST(getpeername(fd, (struct sockaddr *)&peer.address, &peer.size));
    show_name(&own);
    show_name(&peer);
}

static void serve_one_client(int type, const char *text) {
    int listener = bound(type, text);
    int client = MUST(socket(AF_UNIX, type, 0));
    SHOW(connect_to(client, text));
    MUST(listen(listener, 4));
    SHOW(connect_to(client, text));
    SHOW(connect_to(client, text));
    int server = MUST(accept(listener, NULL, NULL));
    show_names(client);
    show_names(server);
    SHOW(write(client, "one", 3));
    SHOW(write(client, "two", 3));
    MUST(close(client));
    show_poll(server);
    show_read(server);
    show_read(server);
    show_read(server);
}

CASE(a_stream_connects_by_path) {
    serve_one_client(SOCK_STREAM, "socket");
    CHECK(S_ISSOCK(stat_path("socket").st_mode));
    SHOW(open("socket", O_RDONLY));
}

CASE(packets_keep_their_boundaries) {
    serve_one_client(SOCK_SEQPACKET, "socket");
}

CASE(abstract_names_go_with_their_socket) {
    int first = bound(SOCK_STREAM, "@conformance-of-abstract-names");
    int second = MUST(socket(AF_UNIX, SOCK_STREAM, 0));
    SHOW(bind_to(second, "@conformance-of-abstract-names"));
    MUST(close(first));
    SHOW(bind_to(second, "@conformance-of-abstract-names"));
    SHOW(bind_to(second, "@another"));
}

CASE(a_path_stands_for_its_socket_through_renames) {
    int listener = bound(SOCK_STREAM, "old");
    int client = MUST(socket(AF_UNIX, SOCK_STREAM, 0));
    int other = MUST(socket(AF_UNIX, SOCK_DGRAM, 0));
    MUST(listen(listener, 4));
    SHOW(bind_to(client, "old"));
    MUST(rename("old", "new"));
    make_file("plain", "");
    SHOW(connect_to(client, "old"));
    SHOW(connect_to(client, "plain"));
    SHOW(connect_to(other, "new"));
    SHOW(connect_to(client, "new"));
    MUST(close(listener));
    SHOW(connect_to(MUST(socket(AF_UNIX, SOCK_STREAM, 0)), "new"));
}

CASE(datagrams_carry_their_source_and_are_cut_to_fit) {
    int receiver = bound(SOCK_DGRAM | SOCK_NONBLOCK, "receiver");
    int sender = bound(SOCK_DGRAM, "sender");
    struct name target = name_of("receiver");
    struct name source = {.size = sizeof source.address};
    char bytes[4];
    SHOW(write(sender, "lost", 4));
    SHOW(sendto(sender, "first message", 13, 0, (struct sockaddr *)&target.address, target.size));
    MUST(connect_to(sender, "receiver"));
    SHOW(write(sender, "", 0));
    SHOW(write(sender, "third", 5));
    SHOW(recv(receiver, bytes, sizeof bytes, MSG_PEEK | MSG_TRUNC));
    SHOW(recvfrom(receiver, bytes, sizeof bytes, 0, (struct sockaddr *)&source.address,
                  &source.size));
    show_name(&source);
    show_read(receiver);
    show_read(receiver);
    show_read(receiver);
    MUST(close(receiver));
    SHOW(write(sender, "late", 4));
}

CASE(a_full_datagram_socket_makes_its_sender_wait) {
    static char bytes[50000];
    int ends[2];
    MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    pid_t child = MUST(fork());
    for (int i = 0; i < 100; i++) {
        bytes[0] = (char)(child == 0 ? i : -1);
        REQUIRE((child == 0 ? write(ends[0], bytes, sizeof bytes)
                            : read(ends[1], bytes, sizeof bytes)) == sizeof bytes);
        REQUIRE(bytes[0] == i);
    }
    if (child == 0) {
        _exit(0);
    }
    show_exit(child);
}

struct parcel {
    struct msghdr header;
    struct iovec part;
    char bytes[16];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(2 * sizeof(int)) +
                                          CMSG_SPACE(sizeof(struct ucred))];
};

static void prepare(struct parcel *parcel, size_t size, size_t control_size) {
    parcel->part = (struct iovec){parcel->bytes, size};
    parcel->header = (struct msghdr){.msg_iov = &parcel->part,
                                     .msg_iovlen = 1,
                                     .msg_control = parcel->control,
                                     .msg_controllen = control_size};
}

static long send_descriptor(int socket, const char *text, int fd) {
    struct parcel parcel = {0};
    memcpy(parcel.bytes, text, strlen(text));
    prepare(&parcel, strlen(text), CMSG_SPACE(sizeof fd));
    struct cmsghdr header = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(mempcpy(parcel.control, &header, sizeof header), &fd, sizeof fd);
    return sendmsg(socket, &parcel.header, 0);
}

// Returns the descriptor that came along, or -1.
static int receive_descriptor(int socket, size_t control_size) {
    struct parcel parcel = {0};
    int fd = -1;
    prepare(&parcel, sizeof parcel.bytes, control_size);
    show_bytes("received", parcel.bytes, recvmsg(socket, &parcel.header, MSG_CMSG_CLOEXEC));
    say("cut short: %d", (parcel.header.msg_flags & MSG_CTRUNC) != 0);
    const struct cmsghdr *header = CMSG_FIRSTHDR(&parcel.header);
    if (header) {
        memcpy(&fd, CMSG_DATA(header), sizeof fd);
        SHOW(fcntl(fd, F_GETFD));
    }
    return fd;
}

static void pass_an_open_file(int type) {
    int ends[2];
    MUST(socketpair(AF_UNIX, type, 0, ends));
    pid_t child = MUST(fork());
    if (child == 0) {
        int file = open_new("file", "skipped content");
        MUST(lseek(file, 8, SEEK_SET));
        MUST(unlink("file"));
        SHOW(send_descriptor(ends[0], "bad", CLOSED_FD));
        SHOW(send_descriptor(ends[0], "with", file));
        SHOW(write(ends[0], "after", 5));
        _exit(0);
    }
    show_exit(child);
    show_read(receive_descriptor(ends[1], CMSG_SPACE(sizeof(int))));
    SHOW(receive_descriptor(ends[1], CMSG_SPACE(sizeof(int))));
}

CASE(a_file_passed_on_a_stream_outlives_its_sender) {
    pass_an_open_file(SOCK_STREAM);
}

CASE(a_file_passed_in_a_datagram_outlives_its_sender) {
    pass_an_open_file(SOCK_DGRAM);
}

CASE(a_descriptor_that_nobody_takes_is_closed) {
    for (int way = 0; way < 3; way++) {
        int ends[2];
        int pipe_ends[2];
        MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        MUST(pipe2(pipe_ends, O_NONBLOCK));
        MUST(send_descriptor(ends[0], "x", pipe_ends[1]));
        MUST(close(pipe_ends[1]));
        show_read(pipe_ends[0]);
        if (way == 0) {
            show_read(ends[1]);
        } else if (way == 1) {
            SHOW(receive_descriptor(ends[1], 0));
        } else {
            MUST(close(ends[1]));
        }
        show_read(pipe_ends[0]);
    }
}

CASE(credentials_name_the_other_process) {
    int listener = bound(SOCK_SEQPACKET, "socket");
    MUST(listen(listener, 1));
    MUST(setsockopt(listener, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)));
    struct ucred peer;
    socklen_t size = sizeof peer;
    pid_t child = MUST(fork());
    if (child == 0) {
        int client = MUST(socket(AF_UNIX, SOCK_SEQPACKET, 0));
        MUST(connect_to(client, "socket"));
        MUST(getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size));
        _exit(peer.pid == getppid() && write(client, "x", 1) == 1 ? 0 : 1);
    }
    show_exit(child);
    int server = MUST(accept(listener, NULL, NULL));
    MUST(getsockopt(server, SOL_SOCKET, SO_PEERCRED, &peer, &size));
    CHECK(peer.pid == child && peer.uid == getuid());
    struct parcel parcel = {0};
    prepare(&parcel, 1, sizeof parcel.control);
    SHOW(recvmsg(server, &parcel.header, 0));
    memcpy(&peer, parcel.control + sizeof(struct cmsghdr), sizeof peer);
    CHECK(peer.pid == child);
}

CASE(a_closed_descriptor_is_refused_whatever_the_state_of_the_socket) {
    int ends[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    fill_until_blocked(ends[0]);
    SHOW(send_descriptor(ends[0], "full", CLOSED_FD));
    close(ends[1]);
    SHOW(send_descriptor(ends[0], "broken", CLOSED_FD));
    SHOW(send_descriptor(MUST(socket(AF_UNIX, SOCK_STREAM, 0)), "unconnected", CLOSED_FD));
}
