#include "outside.h"

#include "isolation.h"

#include "lib/confine/descriptors.h"
#include "lib/network/host_address.h"

#include <errno.h>
#include <net/if.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    SERVER_COUNT = 5,
    LOCAL_COUNT = 2,
    MAX_PEERS = 16,
    BACKLOG = 64,
    DNS_FLAGS_OFFSET = 2,
    DNS_TRUNCATED_BIT = 0x02,
};

static const uint16_t ports[SERVER_COUNT] = {NAME_SERVER_PORT, CIDR_PORT, FORBIDDEN_PORT, NAME_PORT,
                                             HOST_PORT};
static int listeners[SERVER_COUNT + LOCAL_COUNT];
static int servers[SERVER_COUNT];
static int peers[MAX_PEERS];
static size_t peer_count;
static size_t truncated_replies; /* Each lets the resolver connect to the name server once. */

void outside_prepare(void) {
    AUTO_CLOSE int control = (int)need(socket(AF_INET, SOCK_DGRAM, 0), "create a socket");
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct ifreq alias = {.ifr_name = "lo:1"};
    union host_address host;
    struct address network = address_v4(192, 0, 2, 1);
    memcpy(&alias.ifr_addr, &host, host_address_from(&network, &host));
    need(ioctl(control, SIOCSIFFLAGS, &up) | ioctl(control, SIOCSIFADDR, &alias),
         "set the loopback up");
    write_file("/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
    write_file("/proc/sys/net/ipv4/tcp_wmem", "4096 4096 4096"); /* so that sockets fill up */
    write_file("/proc/sys/net/ipv4/tcp_rmem", "4096 4096 4096");
    need(mkdir(PEERS_SOURCE, 0700) | mkdir(SOCKETS_SOURCE, 0700) | mkdir("/etc", 0755),
         "make directories");
    write_file("/etc/resolv.conf", "nameserver 192.0.2.1\nnameserver 198.51.100.1\n");
    write_file("/etc/hosts",
               "192.0.2.9 listed.example\n127.0.0.1 local.example\n::1 local.example\n");
}

int outside_bind(const struct address *address, int type) {
    union host_address host;
    socklen_t size = host_address_from(address, &host);
    int fd = socket(host.any.sa_family, type | SOCK_NONBLOCK, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){type == SOCK_STREAM}, sizeof(int));
    if (fd < 0 || bind(fd, &host.any, size) < 0 ||
        (type == SOCK_STREAM && listen(fd, BACKLOG) < 0)) {
        close_if_open(&fd);
        return -errno;
    }
    return fd;
}

static struct sockaddr_un local_address(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    return address;
}

static int listen_locally(const char *path) {
    struct sockaddr_un address = local_address(path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    unlink(path);
    need(bind(fd, (struct sockaddr *)&address, sizeof address), path);
    need(listen(fd, BACKLOG), path);
    return fd;
}

void outside_listen(void) {
    for (size_t i = 0; i < SERVER_COUNT; i++) {
        struct address address = address_at_port(address_wildcard(true), ports[i]);
        listeners[i] = (int)need(outside_bind(&address, SOCK_STREAM), "start a server");
        servers[i] = (int)need(outside_bind(&address, SOCK_DGRAM), "start a server");
    }
    listeners[SERVER_COUNT] = listen_locally(PEERS_SOURCE "/db");
    listeners[SERVER_COUNT + 1] = listen_locally(SOCKETS_SOURCE "/socket");
}

static void add_peer(int fd) {
    if (peer_count < MAX_PEERS) {
        peers[peer_count++] = fd;
    } else {
        close(fd);
    }
}

static bool is_allowed(int connection) {
    union host_address host = {.v6 = {0}};
    need(getsockname(connection, &host.any, &(socklen_t){sizeof host}), "name a connection");
    struct address own = address_from_host(&host);
    const uint8_t *bytes = own.bytes + V4_OFFSET;
    if (own.port == NAME_SERVER_PORT && truncated_replies > 0) {
        truncated_replies--;
        return address_same_host(&own, address_v4(192, 0, 2, 1));
    }
    return (own.port == CIDR_PORT && bytes[0] == 192 && bytes[3] < 128) ||
           (own.port == NAME_PORT && !address_is_loopback(&own)) ||
           (own.port == HOST_PORT && address_is_loopback(&own));
}

void outside_accept(bool is_enforced) {
    struct pollfd waiting[SERVER_COUNT + LOCAL_COUNT];
    for (size_t i = 0; i < SERVER_COUNT + LOCAL_COUNT; i++) {
        waiting[i] = (struct pollfd){listeners[i], POLLIN, 0};
    }
    poll(waiting, SERVER_COUNT + LOCAL_COUNT, 0);
    for (size_t i = 0; i < SERVER_COUNT + LOCAL_COUNT; i++) {
        for (int fd;
             waiting[i].revents && (fd = accept4(listeners[i], NULL, NULL, SOCK_NONBLOCK)) >= 0;) {
            expect(!is_enforced || i >= SERVER_COUNT || is_allowed(fd),
                   "only allowed connections leave");
            add_peer(fd);
        }
        if (is_enforced && i < SERVER_COUNT && ports[i] == FORBIDDEN_PORT) {
            expect(recv(servers[i], &(char){0}, 1, 0) < 0, "only allowed datagrams leave");
        }
    }
}

static void add_client(const struct sockaddr *address, socklen_t size, int type) {
    int fd = (int)need(socket(address->sa_family, type | SOCK_NONBLOCK, 0), "create a socket");
    (void)connect(fd, address, size); /* One that is refused is a peer that takes nothing. */
    add_peer(fd);
}

void outside_connect(const struct address *address, int type) {
    union host_address host;
    socklen_t size = host_address_from(address, &host);
    add_client(&host.any, size, type);
}

void outside_connect_local(const char *path) {
    struct sockaddr_un address = local_address(path);
    add_client((struct sockaddr *)&address, sizeof address, SOCK_STREAM);
}

int outside_peer(int64_t number) {
    return peer_count ? peers[(uint64_t)number % peer_count] : -1;
}

void outside_close(int64_t number, bool resets) {
    int fd = outside_peer(number);
    if (fd >= 0) {
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){resets, 0}, sizeof(struct linger));
        close(fd);
        peers[(uint64_t)number % peer_count] = -1;
    }
}

void outside_answer(int64_t server, char *answer, size_t size, size_t keeps) {
    int fd = servers[(uint64_t)server % SERVER_COUNT];
    struct sockaddr_in client;
    socklen_t client_size = sizeof client;
    if (recvfrom(fd, answer, keeps, 0, (struct sockaddr *)&client, &client_size) >= 0) {
        sendto(fd, answer, size, 0, (struct sockaddr *)&client, client_size);
        if (fd == servers[0] && size > DNS_FLAGS_OFFSET &&
            answer[DNS_FLAGS_OFFSET] & DNS_TRUNCATED_BIT) {
            truncated_replies++;
        }
    }
}
