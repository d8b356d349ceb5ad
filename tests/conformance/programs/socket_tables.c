// The tables of sockets in /proc/net. Others' sockets may be listed, so each is found by its inode.
#include "harness.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    MAX_FIELDS = 20,
    INTERNET_INODE_FIELD = 9,
    UNIX_INODE_FIELD = 6,
};

// The port has the same offset in both families.
union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static char *fields[MAX_FIELDS];

static bool find_line(const char *path, ino_t inode) {
    static char line[PAGE];
    int inode_field = strstr(path, "unix") ? UNIX_INODE_FIELD : INTERNET_INODE_FIELD;
    FILE *table = fopen(path, "r");
    REQUIRE(table != NULL);
    bool found = false;
    while (!found && fgets(line, sizeof line, table)) {
        for (int i = 0; i < MAX_FIELDS; i++) {
            fields[i] = strtok(i ? NULL : line, " \n");
        }
        found = fields[inode_field] && strtoul(fields[inode_field], NULL, 10) == inode;
    }
    MUST(fclose(table));
    return found;
}

static union address name_of(int fd) {
    union address address = {0};
    MUST(getsockname(fd, &address.any, &(socklen_t){sizeof address}));
    return address;
}

static int bind_loopback(int family, int type) {
    union address address = {.v4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    if (family == AF_INET6) {
        address.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
    }
    int fd = socket(family, type, 0);
    if (fd < 0 || bind(fd, &address.any, sizeof address) < 0) {
        REQUIRE(family == AF_INET6);
        skip("IPv6 on the loopback");
    }
    return fd;
}

static int connect_to(int server, int type) {
    union address address = name_of(server);
    int fd = MUST(socket(address.any.sa_family, type, 0));
    MUST(connect(fd, &address.any, sizeof address));
    return fd;
}

static void show_internet(const char *path, int fd) {
    REQUIRE(find_line(path, stat_fd(fd).st_ino));
    CHECK(strtol(strchr(fields[1], ':') + 1, NULL, 16) == ntohs(name_of(fd).v4.sin_port));
    say("%s to %s in state %s", strtok(fields[1], ":"), strtok(fields[2], ":"), fields[3]);
}

static void await_input(int fd) {
    REQUIRE(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 10000) == 1);
}

static void follow_connection(const char *path, int family) {
    int listener = bind_loopback(family, SOCK_STREAM);
    MUST(listen(listener, 4));
    int client = connect_to(listener, SOCK_STREAM);
    await_input(listener);
    show_internet(path, listener);
    say("queues %s", fields[4]);
    int server = MUST(accept(listener, NULL, NULL));
    MUST(write(client, "hello", 5));
    await_input(server);
    show_internet(path, client);
    show_internet(path, server);
    say("queues %s", fields[4]);
    show_read(server);
    MUST(shutdown(client, SHUT_WR));
    await_input(server);
    show_internet(path, server);
    ino_t inode = stat_fd(listener).st_ino;
    MUST(close(listener));
    CHECK(!find_line(path, inode));
}

CASE(tcp_follows_a_connection) {
    follow_connection("/proc/net/tcp", AF_INET);
}

CASE(tcp6_follows_a_connection) {
    follow_connection("/proc/self/net/tcp6", AF_INET6);
}

CASE(udp_lists_bound_sockets_of_its_family) {
    int bound = bind_loopback(AF_INET, SOCK_DGRAM);
    show_internet("/proc/net/udp", bound);
    show_internet("/proc/net/udp", connect_to(bound, SOCK_DGRAM));
    CHECK(!find_line("/proc/net/udp", stat_fd(MUST(socket(AF_INET, SOCK_DGRAM, 0))).st_ino));
    CHECK(!find_line("/proc/net/tcp", stat_fd(bound).st_ino));
    show_internet("/proc/net/udp6", bind_loopback(AF_INET6, SOCK_DGRAM));
    CHECK(!find_line("/proc/net/udp6", stat_fd(bound).st_ino));
}

static void show_unix(int fd) {
    REQUIRE(find_line("/proc/net/unix", stat_fd(fd).st_ino));
    say("flags %s, type %s, state %s, name %s", fields[3], fields[4], fields[5],
        fields[7] ? fields[7] : "none");
}

CASE(unix_lists_names_and_states) {
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "named"};
    int listener = MUST(socket(AF_UNIX, SOCK_STREAM, 0));
    show_unix(listener);
    MUST(bind(listener, (struct sockaddr *)&address, sizeof address));
    MUST(listen(listener, 1));
    show_unix(listener);
    int ends[2];
    MUST(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
    show_unix(ends[0]);
}

CASE(a_table_longer_than_a_read_misses_no_socket) {
    int sockets[100];
    for (size_t i = 0; i < sizeof sockets / sizeof *sockets; i++) {
        sockets[i] = bind_loopback(AF_INET, SOCK_DGRAM);
    }
    for (size_t i = 0; i < sizeof sockets / sizeof *sockets; i++) {
        // Linux may skip a line when another program closes a socket between two reads.
        int tries = 5;
        while (tries > 0 && !find_line("/proc/net/udp", stat_fd(sockets[i]).st_ino)) {
            tries--;
        }
        REQUIRE(tries > 0);
    }
    int table = MUST(open("/proc/net/unix", O_RDONLY));
    char piece[9];
    show_bytes("first", piece, read(table, piece, sizeof piece));
    show_bytes("second", piece, read(table, piece, sizeof piece));
    show_bytes("again", piece, pread(table, piece, sizeof piece, 1));
    SHOW(read(table, bad_pointer(), sizeof piece));
}
