/*
 * Carries socket options over to the socket that replaces another. Only those that differ
 * from a new socket's are set, so the host's defaults and its tuning of buffers stay in force.
 */
#include "host/switch/hand_in.h"
#include "host/switch/netns.h"
#include "host/switch/sockets.h"
#include "lib/confine/descriptors.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

/* None of these can change where packets go. */
static const struct option {
    int level;
    int name;
} options[] = {
    {IPPROTO_IP, IP_TOS}, /* It sets the priority, so that comes later. */
    {IPPROTO_IP, IP_TTL},
    {IPPROTO_IP, IP_MINTTL},
    {IPPROTO_IP, IP_MTU_DISCOVER},
    {IPPROTO_IP, IP_RECVERR},
    {IPPROTO_IP, IP_FREEBIND},
    {IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT},
    {IPPROTO_IPV6, IPV6_V6ONLY},
    {IPPROTO_IPV6, IPV6_TCLASS},
    {IPPROTO_IPV6, IPV6_UNICAST_HOPS},
    {IPPROTO_IPV6, IPV6_MINHOPCOUNT},
    {IPPROTO_IPV6, IPV6_MTU_DISCOVER},
    {IPPROTO_IPV6, IPV6_RECVERR},
    {SOL_SOCKET, SO_REUSEADDR},
    {SOL_SOCKET, SO_REUSEPORT},
    {SOL_SOCKET, SO_KEEPALIVE},
    {SOL_SOCKET, SO_LINGER},
    {SOL_SOCKET, SO_OOBINLINE},
    {SOL_SOCKET, SO_PRIORITY},
    {SOL_SOCKET, SO_SNDBUF},
    {SOL_SOCKET, SO_RCVBUF},
    {SOL_SOCKET, SO_RCVLOWAT},
    {SOL_SOCKET, SO_SNDTIMEO},
    {SOL_SOCKET, SO_RCVTIMEO},
    {SOL_SOCKET, SO_TIMESTAMP},
    {SOL_SOCKET, SO_TIMESTAMPNS},
    {SOL_SOCKET, SO_MAX_PACING_RATE},
    {SOL_SOCKET, SO_ZEROCOPY},
    {IPPROTO_TCP, TCP_NODELAY},
    {IPPROTO_TCP, TCP_CORK},
    {IPPROTO_TCP, TCP_MAXSEG},
    {IPPROTO_TCP, TCP_KEEPIDLE},
    {IPPROTO_TCP, TCP_KEEPINTVL},
    {IPPROTO_TCP, TCP_KEEPCNT},
    {IPPROTO_TCP, TCP_SYNCNT},
    {IPPROTO_TCP, TCP_LINGER2},
    {IPPROTO_TCP, TCP_DEFER_ACCEPT},
    {IPPROTO_TCP, TCP_WINDOW_CLAMP},
    {IPPROTO_TCP, TCP_QUICKACK},
    {IPPROTO_TCP, TCP_CONGESTION},
    {IPPROTO_TCP, TCP_USER_TIMEOUT},
    {IPPROTO_TCP, TCP_NOTSENT_LOWAT},
    {IPPROTO_TCP, TCP_FASTOPEN},
    {IPPROTO_TCP, TCP_INQ},
};

enum {
    OPTION_COUNT = sizeof options / sizeof *options
};

struct value {
    socklen_t size; /* 0 if the socket has no such option */
    union {
        int number;
        char bytes[16];
    };
};

static struct value defaults[OPTION_COUNT];

static struct value read_value(int socket, const struct option *option) {
    struct value value = {.size = sizeof value.bytes, .bytes = {0}};
    if (getsockopt(socket, option->level, option->name, value.bytes, &value.size) < 0) {
        value.size = 0;
    }
    return value;
}

void options_setup(void) {
    AUTO_CLOSE int v4 = netns_socket(NETNS_WORKLOAD, AF_INET, SOCK_STREAM, 0);
    AUTO_CLOSE int v6 = netns_socket(NETNS_WORKLOAD, AF_INET6, SOCK_STREAM, 0);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        defaults[i] = read_value(options[i].level == IPPROTO_IPV6 ? v6 : v4, &options[i]);
    }
}

static bool is_buffer_size(const struct option *option) {
    return option->level == SOL_SOCKET && (option->name == SO_SNDBUF || option->name == SO_RCVBUF);
}

int options_make_like(const struct guest_socket *old, enum netns netns) {
    int fresh = netns_socket(netns, old->family, SOCK_STREAM, 0);
    for (size_t i = 0; fresh >= 0 && i < OPTION_COUNT; i++) {
        const struct option *option = &options[i];
        if (option->level == IPPROTO_IPV6 && old->family != AF_INET6) {
            continue;
        }
        struct value value = read_value(old->fd, option);
        if (value.size == 0 || memcmp(value.bytes, defaults[i].bytes, value.size) == 0) {
            continue;
        }
        if (is_buffer_size(option)) {
            value.number /= 2; /* The kernel doubles what it is given. */
        }
        /* The host may refuse a value, as it would have refused the workload. */
        setsockopt(fresh, option->level, option->name, value.bytes, value.size);
    }
    return fresh;
}
