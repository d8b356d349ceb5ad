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
    LONGEST_TEXT = 64 * 1024,
    DNS_FLAGS_OFFSET = 2,
    DNS_TRUNCATED_BIT = 0x02,
};

#define TIMES_16(text)                                                                             \
    text text text text text text text text text text text text text text text text

const char *const outside_words[] = {"/0/socket", "example", TIMES_16(TIMES_16("0123456789abcdef")),
                                     NULL};

static const uint16_t ports[SERVER_COUNT] = {NAME_SERVER_PORT, CIDR_PORT, FORBIDDEN_PORT, NAME_PORT,
                                             HOST_PORT};
static int listeners[SERVER_COUNT + LOCAL_COUNT];
static int servers[SERVER_COUNT];
static int peers[MAX_PEERS];
static size_t peer_count;
static char text[LONGEST_TEXT];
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
    write_file(
        "/etc/resolv.conf",
        "nameserver 192.0.2.1\nnameserver 198.51.100.1\nsearch corp.example\noptions ndots:1\n");
    write_file("/etc/hosts",
               "192.0.2.9 listed.example\n127.0.0.1 local.example\n::1 local.example\n");
}

/* The last is the step's own. */
struct address outside_take_address(struct input *step) {
    static const uint16_t known_ports[] = {NAME_SERVER_PORT,  CIDR_PORT, FORBIDDEN_PORT,
                                           NAME_PORT,         HOST_PORT, PUBLISHED_PORT,
                                           PUBLISHED_PORT + 1};
    struct address known[] = {
        address_v4(192, 0, 2, 1),
        address_v4(192, 0, 2, 9),
        address_v4(192, 0, 2, 200),
        address_v4(198, 51, 100, 7),
        address_of_host(),
        address_loopback(true),
        address_wildcard(true),
        address_loopback(false),
        {.bytes = {0x20, 1, 0xd, 0xb8, [15] = 1}},
        address_wildcard(true),
    };
    size_t count = sizeof known / sizeof *known;
    size_t index = (uint64_t)step_number(step) % count;
    uint64_t port = (uint64_t)step_number(step);
    struct input own = input_part(step, index == count - 1 ? sizeof known->bytes : 0);
    memcpy(known[index].bytes, own.next, own.left);
    return address_at_port(known[index], port < sizeof known_ports / sizeof *known_ports
                                             ? known_ports[port]
                                             : (uint16_t)port);
}

void outside_add_rules(struct plan *chosen, bool has_peer) {
    static struct plan_rule rules[7];
    struct address half = address_v4(192, 0, 2, 0);
    struct address v6 = {.bytes = {0x20, 1, 0xd, 0xb8}};
    struct plan_rule *next = chosen->rules = rules;
    *next++ = (struct plan_rule){
        RULE_CIDR, "", 96 + 25, CIDR_PORT, CIDR_PORT, .protocol = PROTOCOL_TCP, .network = half};
    *next++ = (struct plan_rule){RULE_CIDR,      "",        96 + 25,
                                 CIDR_PORT - 1,  CIDR_PORT, .protocol = PROTOCOL_UDP,
                                 .network = half};
    *next++ = (struct plan_rule){
        RULE_CIDR, "", 32, CIDR_PORT, CIDR_PORT, .protocol = PROTOCOL_TCP, .network = v6};
    *next++ = (struct plan_rule){RULE_NAME, "*.example", 0,
                                 NAME_PORT, NAME_PORT,   .protocol = PROTOCOL_TCP};
    *next++ =
        (struct plan_rule){RULE_NAME, "example", 0, NAME_PORT, NAME_PORT, .protocol = PROTOCOL_UDP};
    *next++ = (struct plan_rule){RULE_HOST, "", 0, HOST_PORT, HOST_PORT, .protocol = PROTOCOL_TCP};
    *next = (struct plan_rule){RULE_PEER, "db", 0, CIDR_PORT, CIDR_PORT, .protocol = PROTOCOL_TCP};
    chosen->rule_count = (size_t)(next - rules) + has_peer;
}

struct span outside_take_text(struct input *step) {
    return (struct span){text, step_text(step, outside_words, text, sizeof text)};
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

void outside_add_peer(int fd) {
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
            outside_add_peer(fd);
        }
        if (is_enforced && i < SERVER_COUNT && ports[i] == FORBIDDEN_PORT) {
            expect(recv(servers[i], &(char){0}, 1, 0) < 0, "only allowed datagrams leave");
        }
    }
}

void outside_add_client(const struct sockaddr *address, socklen_t size, int type) {
    int fd = (int)need(socket(address->sa_family, type | SOCK_NONBLOCK, 0), "create a socket");
    (void)connect(fd, address, size); /* One that is refused is a peer that takes nothing. */
    outside_add_peer(fd);
}

void outside_connect(struct input *step, const char *peer_socket) {
    uint64_t kind = (uint64_t)step_number(step) % 3;
    if (kind == 2) {
        struct sockaddr_un address = local_address(peer_socket);
        outside_add_client((struct sockaddr *)&address, sizeof address, SOCK_STREAM);
        return;
    }
    struct address address = step->left > 0 ? outside_take_address(step) : address_loopback(true);
    union host_address host;
    address.port = PUBLISHED_PORT;
    socklen_t size = host_address_from(&address, &host);
    outside_add_client(&host.any, size, kind ? SOCK_DGRAM : SOCK_STREAM);
}

int outside_peer(int64_t number) {
    return peer_count ? peers[(uint64_t)number % peer_count] : -1;
}

void outside_send(struct input *step) {
    int peer = outside_peer(step_number(step));
    struct span data = outside_take_text(step);
    send(peer, data.bytes, data.size, 0);
}

void outside_receive(struct input *step) {
    recv(outside_peer(step_number(step)), text, sizeof text, 0);
}

void outside_end(struct input *step) {
    int64_t number = step_number(step);
    int64_t manner = step_number(step);
    int fd = outside_peer(number);
    if (manner == 0) {
        shutdown(fd, SHUT_WR);
    } else if (fd >= 0) {
        struct linger no_time = {.l_onoff = manner % 2 == 0};
        setsockopt(fd, SOL_SOCKET, SO_LINGER, &no_time, sizeof no_time);
        close(fd);
        peers[(uint64_t)number % peer_count] = -1;
    }
}

void outside_answer(struct input *step) {
    int fd = servers[(uint64_t)step_number(step) % SERVER_COUNT];
    size_t kept = step_number(step) ? sizeof(uint16_t) : 0; /* a query's ID */
    struct span answer = outside_take_text(step);
    struct sockaddr_in client;
    socklen_t client_size = sizeof client;
    if (recvfrom(fd, answer.bytes, kept, 0, (struct sockaddr *)&client, &client_size) >= 0) {
        sendto(fd, answer.bytes, answer.size, 0, (struct sockaddr *)&client, client_size);
        if (fd == servers[0] && answer.size > DNS_FLAGS_OFFSET &&
            answer.bytes[DNS_FLAGS_OFFSET] & DNS_TRUNCATED_BIT) {
            truncated_replies++;
        }
    }
}
