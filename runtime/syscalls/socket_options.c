#include "clock.h"
#include "net/host_unix.h"
#include "net/interfaces.h"
#include "net/multicast.h"
#include "net/sockets.h"
#include "net/switched.h"
#include "requests.h"
#include "text.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum option_form {
    SWITCH,
    NUMBER,
    POSITIVE,
    COVERAGE,         /* 0 for everything, or else at least the header */
    OCTET,            /* 0 to 255 */
    OCTET_OR_DEFAULT, /* -1 restores the initial value */
    BUFFER_SIZE,      /* Linux doubles it */
    RETRIES,          /* 1 to 127 */
    V6_MTU,           /* 0, or at least what IPv6 demands of a link */
    INTERFACE,        /* an index, or 0 */
    FINAL_WAIT,       /* seconds up to a limit; 0 restores the initial value, and less is -1 */
    PRIVILEGED,       /* without a capability it can only stay 0 */
};

enum {
    SEND_BUFFER_OPTION = 0,     /* Every send looks at it, so it is not searched for. */
    AUTOMATIC_FLOW_LABELS = 70, /* IPV6_AUTOFLOWLABEL, which libc's headers lack */
};

/*
 * Options that are a single int. The first group decides who may bind and connect, what a
 * message carries and how much may wait. The rest tune packets and timers, neither of which a ring
 * has, so they are only remembered.
 */
static const struct option {
    int level;
    int name;
    enum option_form form;
    int initial;
} options[] = {
    [SEND_BUFFER_OPTION] = {SOL_SOCKET, SO_SNDBUF, BUFFER_SIZE, RING_SIZE},
    {SOL_SOCKET, SO_REUSEADDR, SWITCH, 0},
    {SOL_SOCKET, SO_REUSEPORT, SWITCH, 0},
    {IPPROTO_IPV6, IPV6_V6ONLY, SWITCH, 0},
    {SOL_SOCKET, SO_PASSCRED, SWITCH, 0},
    {SOL_SOCKET, SO_TIMESTAMP, SWITCH, 0},
    {SOL_SOCKET, SO_TIMESTAMPNS, SWITCH, 0},
    {IPPROTO_IP, IP_TOS, NUMBER, 0},
    {IPPROTO_IP, IP_TTL, OCTET_OR_DEFAULT, DEFAULT_HOP_LIMIT},
    {IPPROTO_IP, IP_PKTINFO, SWITCH, 0},
    {IPPROTO_IP, IP_RECVTTL, SWITCH, 0},
    {IPPROTO_IP, IP_RECVTOS, SWITCH, 0},
    {IPPROTO_IPV6, IPV6_TCLASS, OCTET_OR_DEFAULT, 0},
    {IPPROTO_IPV6, IPV6_UNICAST_HOPS, OCTET_OR_DEFAULT, DEFAULT_HOP_LIMIT},
    {IPPROTO_IPV6, IPV6_RECVPKTINFO, SWITCH, 0},
    {IPPROTO_IPV6, IPV6_RECVHOPLIMIT, SWITCH, 0},
    {IPPROTO_IPV6, IPV6_RECVTCLASS, SWITCH, 0},
    {IPPROTO_UDPLITE, SEND_COVERAGE, COVERAGE, 0},
    {IPPROTO_UDPLITE, RECEIVE_COVERAGE, COVERAGE, 0},
    {SOL_SOCKET, SO_RCVBUF, BUFFER_SIZE, RING_SIZE},
    {SOL_SOCKET, SO_OOBINLINE, SWITCH, 0},
    {IPPROTO_IP, IP_FREEBIND, SWITCH, 0},
    {IPPROTO_IP, IP_RECVORIGDSTADDR, SWITCH, 0},
    {IPPROTO_IPV6, IPV6_RECVORIGDSTADDR, SWITCH, 0},
    {IPPROTO_IP, IP_MULTICAST_TTL, OCTET_OR_DEFAULT, 1},
    {IPPROTO_IP, IP_MULTICAST_ALL, SWITCH, 1},

    {SOL_SOCKET, SO_KEEPALIVE, SWITCH, 0},
    {SOL_SOCKET, SO_BROADCAST, SWITCH, 0},
    {SOL_SOCKET, SO_PRIORITY, NUMBER, 0},
    {IPPROTO_TCP, TCP_NODELAY, SWITCH, 0},
    {IPPROTO_TCP, TCP_CORK, SWITCH, 0},
    {IPPROTO_TCP, TCP_QUICKACK, SWITCH, 1},
    {IPPROTO_TCP, TCP_KEEPIDLE, POSITIVE, 7200},
    {IPPROTO_TCP, TCP_KEEPINTVL, POSITIVE, 75},
    {IPPROTO_TCP, TCP_KEEPCNT, POSITIVE, 9},
    {IPPROTO_TCP, TCP_USER_TIMEOUT, NUMBER, 0},
    {IPPROTO_TCP, TCP_DEFER_ACCEPT, NUMBER, 0},
    {IPPROTO_TCP, TCP_FASTOPEN, NUMBER, 0},
    {IPPROTO_TCP, TCP_MAXSEG, NUMBER, 536},
    {IPPROTO_TCP, TCP_NOTSENT_LOWAT, NUMBER, 0},
    {IPPROTO_IP, IP_MTU_DISCOVER, OCTET, IP_PMTUDISC_WANT},
    {IPPROTO_IP, IP_MULTICAST_LOOP, SWITCH, 1},
    {IPPROTO_IP, IP_RECVERR, SWITCH, 0},
    {IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, SWITCH, 0},
    {IPPROTO_IPV6, IPV6_MTU_DISCOVER, OCTET, IPV6_PMTUDISC_WANT},
    {IPPROTO_IPV6, IPV6_DONTFRAG, SWITCH, 0},
    {IPPROTO_IPV6, IPV6_MULTICAST_HOPS, OCTET_OR_DEFAULT, 1},
    {IPPROTO_IPV6, IPV6_MULTICAST_LOOP, SWITCH, 1},
    {IPPROTO_IPV6, IPV6_MULTICAST_ALL, SWITCH, 1},
    {SOL_NETLINK, NETLINK_EXT_ACK, SWITCH, 0},
    {IPPROTO_IPV6, IPV6_RECVERR, SWITCH, 0},
    {SOL_SOCKET, SO_DONTROUTE, SWITCH, 0},
    {SOL_SOCKET, SO_NO_CHECK, SWITCH, 0},
    {SOL_SOCKET, SO_PASSSEC, SWITCH, 0},
    {SOL_SOCKET, SO_BUSY_POLL, NUMBER, 0},
    {SOL_SOCKET, SO_INCOMING_CPU, NUMBER, -1},
    {SOL_SOCKET, SO_MAX_PACING_RATE, NUMBER, -1},
    {SOL_SOCKET, SO_DEBUG, PRIVILEGED, 0},
    {SOL_SOCKET, SO_MARK, PRIVILEGED, 0},
    {IPPROTO_TCP, TCP_SYNCNT, RETRIES, 6},
    {IPPROTO_TCP, TCP_LINGER2, FINAL_WAIT, 60},
    {IPPROTO_TCP, TCP_WINDOW_CLAMP, NUMBER, 0},
    {IPPROTO_TCP, TCP_THIN_LINEAR_TIMEOUTS, SWITCH, 0},
    {IPPROTO_IP, IP_RECVOPTS, SWITCH, 0},
    {IPPROTO_IP, IP_RETOPTS, SWITCH, 0},
    {IPPROTO_IP, IP_TRANSPARENT, PRIVILEGED, 0},
    {IPPROTO_IPV6, IPV6_TRANSPARENT, PRIVILEGED, 0},
    {IPPROTO_IPV6, IPV6_MTU, V6_MTU, 0},
    {IPPROTO_IPV6, IPV6_MULTICAST_IF, INTERFACE, 0},
    {IPPROTO_IPV6, IPV6_RECVPATHMTU, SWITCH, 0},
    {IPPROTO_IPV6, IPV6_RECVHOPOPTS, SWITCH, 0},
    {IPPROTO_IPV6, IPV6_RECVDSTOPTS, SWITCH, 0},
    {IPPROTO_IPV6, IPV6_RECVRTHDR, SWITCH, 0},
    {IPPROTO_IPV6, AUTOMATIC_FLOW_LABELS, SWITCH, 1},
};

enum {
    OPTION_COUNT = sizeof options / sizeof *options,
    LARGEST_BUFFER = 212992, /* Linux's usual limit for an unprivileged request */
    SMALLEST_SEND_BUFFER = 4608,
    SMALLEST_RECEIVE_BUFFER = 2304,
    SMALLEST_V6_MTU = 1280,
    LONGEST_FINAL_WAIT = 120,
    CONGESTION_NAME_SIZE = 16,
};

_Static_assert(OPTION_COUNT <= 128, "each option needs a bit");

static int find_option(int level, int name) {
    if (level == IPPROTO_IPV6 && name == IPV6_FREEBIND) { /* The two are one setting. */
        level = IPPROTO_IP;
        name = IP_FREEBIND;
    }
    for (int i = 0; i < OPTION_COUNT; i++) {
        if (options[i].level == level && options[i].name == name) {
            return i;
        }
    }
    return -1;
}

static int place_among_numbers(int index) {
    int place = 0;
    for (int i = 0; i < index; i++) {
        place += options[i].form != SWITCH;
    }
    return place;
}

static int value_at(const struct socket_settings *settings, int index) {
    if (!(settings->changed_options >> index & 1)) {
        return options[index].initial;
    }
    return options[index].form == SWITCH ? (int)(settings->switches >> index & 1)
                                         : settings->numbers[place_among_numbers(index)];
}

static long store_at(struct socket_settings *settings, int index, int value) {
    __uint128_t bit = (__uint128_t)1 << index;
    if (options[index].form == SWITCH) {
        settings->switches = value ? settings->switches | bit : settings->switches & ~bit;
    } else if (place_among_numbers(index) < MAX_SOCKET_NUMBERS) {
        settings->numbers[place_among_numbers(index)] = value;
    } else {
        return -ENOBUFS;
    }
    settings->changed_options |= bit;
    return 0;
}

int socket_option(const struct socket *socket, int level, int name) {
    return value_at(&socket->settings, find_option(level, name));
}

void socket_pass_options(const struct socket *socket, int host_fd) {
    for (int i = 0; i < OPTION_COUNT; i++) {
        const struct option *option = &options[i];
        int value = value_at(&socket->settings, i) / (option->form == BUFFER_SIZE ? 2 : 1);
        if (socket->settings.changed_options >> i & 1 &&
            switched_passes_option(option->level, option->name)) {
            host(SYS_setsockopt, host_fd, option->level, option->name, &value, sizeof value);
        }
    }
}

uint32_t socket_send_capacity(uint32_t endpoint) {
    const struct socket *socket = socket_at(endpoint);
    if (!(socket->settings.changed_options >> SEND_BUFFER_OPTION & 1)) {
        return RING_SIZE;
    }
    size_t capacity = (size_t)socket->settings.numbers[SEND_BUFFER_OPTION];
    /* TCP's bytes also wait at the receiver. */
    if (socket_is_internet(socket)) {
        capacity += end_at(peer_of(endpoint))->in_use
                        ? (size_t)socket_option(socket_at(peer_of(endpoint)), SOL_SOCKET, SO_RCVBUF)
                        : RING_SIZE;
    }
    return (uint32_t)smaller(capacity, RING_SIZE);
}

static long check_level(const struct socket *socket, int level) {
    int family = socket->settings.family;
    if (level != SOL_SOCKET && family == AF_UNIX) {
        return -EOPNOTSUPP;
    }
    if (level == IPPROTO_TCP || level == IPPROTO_UDPLITE) {
        return level == socket->settings.protocol ? 0 : -ENOPROTOOPT;
    }
    if (family == AF_INET && level != SOL_SOCKET && level != IPPROTO_IP) {
        return level == IPPROTO_UDP && socket_is_udp(socket) ? 0 : -ENOPROTOOPT;
    }
    bool applies = level == SOL_SOCKET || (level == SOL_NETLINK) == (family == AF_NETLINK);
    return applies && (level != IPPROTO_IPV6 || family == AF_INET6) ? 0 : -ENOPROTOOPT;
}

static long check_number(const struct option *option, int value) {
    switch (option->form) {
    case POSITIVE:
        return value >= 1 ? 0 : -EINVAL;
    case OCTET:
        return value >= 0 && value <= (int)UINT8_MAX ? 0 : -EINVAL;
    case OCTET_OR_DEFAULT:
        return value >= -1 && value <= (int)UINT8_MAX ? 0 : -EINVAL;
    case RETRIES:
        return value >= 1 && value <= INT8_MAX ? 0 : -EINVAL;
    case V6_MTU:
        return value == 0 || value >= SMALLEST_V6_MTU ? 0 : -EINVAL;
    case INTERFACE:
        return value == 0 || interface_at(value) ? 0 : -ENODEV;
    case PRIVILEGED:
        if (option->level == SOL_SOCKET && option->name == SO_DEBUG) {
            return value == 0 ? 0 : -EACCES;
        }
        return value == 0 ? 0 : -EPERM;
    default:
        return 0;
    }
}

/* What Linux keeps of a valid value. */
static int adjust_number(const struct option *option, int value) {
    switch (option->form) {
    case OCTET_OR_DEFAULT:
        return value == -1 ? option->initial : value;
    case BUFFER_SIZE: {
        int doubled = 2 * (int)smaller((unsigned)value, LARGEST_BUFFER);
        int smallest = option->name == SO_SNDBUF ? SMALLEST_SEND_BUFFER : SMALLEST_RECEIVE_BUFFER;
        return doubled < smallest ? smallest : doubled;
    }
    case COVERAGE:
        if (value != 0 && value < UDP_HEADER_SIZE) {
            return UDP_HEADER_SIZE;
        }
        return (int)smaller((size_t)value, UINT16_MAX);
    case FINAL_WAIT:
        if (value <= 0) {
            return value == 0 ? option->initial : -1;
        }
        return (int)smaller((size_t)value, LONGEST_FINAL_WAIT);
    default:
        return value;
    }
}

static long set_number(struct socket *socket, int index, int value) {
    const struct option *option = &options[index];
    bool is_v6_only = option->level == IPPROTO_IPV6 && option->name == IPV6_V6ONLY;
    long result = is_v6_only && socket->is_bound ? -EINVAL : check_number(option, value);
    return result < 0 ? result : store_at(&socket->settings, index, adjust_number(option, value));
}

static int64_t *find_timeout(struct socket *socket, int level, int name) {
    if (level != SOL_SOCKET || (name != SO_RCVTIMEO && name != SO_SNDTIMEO)) {
        return NULL;
    }
    return name == SO_RCVTIMEO ? &socket->settings.receive_timeout : &socket->settings.send_timeout;
}

static long read_value(void *value, size_t size, guest_ptr address, int given_size) {
    return given_size < (int)size ? -EINVAL : copy_in(value, address, size);
}

static long set_timeout(int64_t *timeout, guest_ptr address, int size) {
    struct timeval time = {0};
    long result = read_value(&time, sizeof time, address, size);
    if (result < 0 || time.tv_usec < 0 || time.tv_usec >= 1000000) {
        return result < 0 ? result : -EDOM;
    }
    *timeout = time.tv_sec < 0 ? 1 : nanos_from(time.tv_sec, time.tv_usec * 1000);
    return 0;
}

/* A ring has no congestion. The names are those that every Linux offers to every user. */
static long set_congestion_control(struct socket *socket, guest_ptr address, int size) {
    char name[CONGESTION_NAME_SIZE] = {0};
    long result =
        size < 1 ? -EINVAL : copy_in(name, address, smaller((size_t)size, sizeof name - 1));
    if (result < 0 || (!text_equals(name, "reno") && !text_equals(name, "cubic"))) {
        return result < 0 ? result : -ENOENT;
    }
    socket->settings.uses_reno = text_equals(name, "reno");
    return 0;
}

/* For an option that is not in the table. */
static long set_other(uint32_t endpoint, int level, int name, guest_ptr address, int size) {
    if (level == IPPROTO_TCP && name == TCP_CONGESTION) {
        return set_congestion_control(socket_at(endpoint), address, size);
    }
    if (level == IPPROTO_IP && name == IP_OPTIONS && size == 0) {
        return 0; /* It removes them, and there are none. */
    }
    long result = multicast_set_option(endpoint, level, name, address, size);
    return result == -ENOPROTOOPT ? socket_refuse_option(level, name) : result;
}

long sys_setsockopt(int fd, int level, int name, guest_ptr address, int size) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    struct socket *socket = result < 0 ? NULL : socket_at(description->endpoint);
    result = result < 0 ? result : check_level(socket, level);
    if (result < 0) {
        return result;
    }
    if (find_timeout(socket, level, name)) {
        return set_timeout(find_timeout(socket, level, name), address, size);
    }
    if (level == SOL_SOCKET && name == SO_LINGER) {
        result = read_value(socket->settings.linger, sizeof socket->settings.linger, address, size);
        socket_publish_linger(description->endpoint);
        return result;
    }
    if (level == SOL_SOCKET && (name == SO_SNDBUFFORCE || name == SO_RCVBUFFORCE)) {
        return -EPERM; /* as for any process without CAP_NET_ADMIN */
    }
    int index = find_option(level, name);
    if (index < 0) {
        return set_other(description->endpoint, level, name, address, size);
    }
    int value = 0;
    /* IPv4's options may also be given as one byte. */
    size_t width = level == IPPROTO_IP && size < (int)sizeof value ? 1 : sizeof value;
    result = read_value(&value, width, address, size);
    result = result < 0 ? result : set_number(socket, index, value);
    /* In this order, it reaches the host even if net connects the socket in between. */
    if (result == 0 && is_switched(description)) {
        result = switched_set_option(description, level, name, address, size);
        return result == -ENOPROTOOPT ? 0 : result;
    }
    return result;
}

static long write_value(const void *value, size_t size, guest_ptr address, guest_ptr size_address) {
    int room;
    if (copy_in(&room, size_address, sizeof room) < 0) {
        return -EFAULT;
    }
    if (room < 0) {
        return -EINVAL;
    }
    room = (int)smaller((size_t)room, size);
    long result = copy_out(address, value, (size_t)room);
    return result < 0 ? result : copy_out(size_address, &room, sizeof room);
}

/* The facts that SOL_SOCKET can only be asked for. Returns false if `name` is not one. */
static bool find_fact(uint32_t endpoint, int name, int *value) {
    const struct socket *socket = socket_at(endpoint);
    switch (name) {
    case SO_ERROR:
        *value = socket_take_error(endpoint);
        return true;
    case SO_TYPE:
        *value = socket->settings.is_raw ? SOCK_RAW : socket->settings.type;
        return true;
    case SO_DOMAIN:
        *value = socket->settings.family;
        return true;
    case SO_PROTOCOL:
        *value = socket->settings.protocol;
        return true;
    case SO_INCOMING_NAPI_ID:
        *value = 0; /* No network card's queue has delivered anything. */
        return true;
    case SO_SNDLOWAT:
    case SO_RCVLOWAT:
        *value = 1;
        return true;
    case SO_ACCEPTCONN:
        *value = socket->state == SOCKET_LISTENING;
        return true;
    default:
        return false;
    }
}

static uint8_t tcp_state(uint32_t endpoint) {
    enum socket_state state = socket_settle(endpoint);
    uint32_t channel = end_state(endpoint);
    bool sent_all = own_side_has(channel, endpoint, SIDE_SHUT_WRITE);
    bool received_all = other_side_has(channel, endpoint, SIDE_SHUT_WRITE);
    if (state == SOCKET_LISTENING || state == SOCKET_CONNECTING) {
        return state == SOCKET_LISTENING ? TCP_LISTEN : TCP_SYN_SENT;
    }
    if (state != SOCKET_CONNECTED || channel & (CHANNEL_RESET | CHANNEL_BROKEN) ||
        (sent_all && received_all)) {
        return TCP_CLOSE;
    }
    if (sent_all || received_all) {
        return sent_all ? TCP_FIN_WAIT2 : TCP_CLOSE_WAIT;
    }
    return TCP_ESTABLISHED;
}

static long get_path_mtu(uint32_t endpoint, guest_ptr address, guest_ptr size_address) {
    const struct socket *socket = socket_at(endpoint);
    bool is_connected = socket->settings.type == SOCK_STREAM
                            ? socket_settle(endpoint) == SOCKET_CONNECTED
                            : !address_is_wildcard(&socket->peer);
    if (!is_connected) {
        return -ENOTCONN;
    }
    bool is_outward = !address_is_own(&socket->peer) && interface_at(OUTWARD_INDEX);
    int mtu = (int)interface_at(is_outward ? OUTWARD_INDEX : LOOPBACK_INDEX)->mtu;
    if (address_is_v4(&socket->peer)) {
        mtu = (int)smaller((size_t)mtu, UINT16_MAX);
    }
    return write_value(&mtu, sizeof mtu, address, size_address);
}

static long get_other(uint32_t endpoint, int level, int name, guest_ptr address,
                      guest_ptr size_address) {
    const struct socket *socket = socket_at(endpoint);
    int value = 0;
    if ((level == IPPROTO_IP && name == IP_MTU) || (level == IPPROTO_IPV6 && name == IPV6_MTU)) {
        return get_path_mtu(endpoint, address, size_address);
    }
    if (level == IPPROTO_TCP && name == TCP_CONGESTION) {
        static const char names[2][CONGESTION_NAME_SIZE] = {"cubic", "reno"};
        return write_value(names[socket->settings.uses_reno], sizeof *names, address, size_address);
    }
    if ((level == IPPROTO_IP && name == IP_OPTIONS) ||
        (level == SOL_SOCKET && name == SO_BINDTODEVICE)) {
        return write_value(&value, 0, address, size_address); /* Neither can have been set. */
    }
    if (level == IPPROTO_IP && name == IP_MULTICAST_IF) {
        value = (int)socket->multicast_source;
    } else if (find_option(level, name) >= 0) {
        value = socket_option(socket, level, name);
    } else if (level != SOL_SOCKET || !find_fact(endpoint, name, &value)) {
        return socket_refuse_option(level, name);
    }
    return write_value(&value, sizeof value, address, size_address);
}

long sys_getsockopt(int fd, int level, int name, guest_ptr address, guest_ptr size_address) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    long result = check_socket(description);
    struct socket *socket = result < 0 ? NULL : socket_at(description->endpoint);
    if (result < 0 || check_level(socket, level) < 0) {
        return result < 0 ? result : -EOPNOTSUPP;
    }
    result = is_switched(description)
                 ? switched_get_option(description, level, name, address, size_address)
                 : -ENOPROTOOPT;
    if (result != -ENOPROTOOPT) {
        return result;
    }
    if (find_timeout(socket, level, name)) {
        struct timeval time = timeval_from(*find_timeout(socket, level, name));
        return write_value(&time, sizeof time, address, size_address);
    }
    if (level == SOL_SOCKET && name == SO_LINGER) {
        return write_value(socket->settings.linger, sizeof socket->settings.linger, address,
                           size_address);
    }
    if (level == SOL_SOCKET && name == SO_PEERCRED && socket->settings.family == AF_UNIX) {
        struct ucred peer = socket_peer_credentials(socket, 0);
        return write_value(&peer, sizeof peer, address, size_address);
    }
    if (level == IPPROTO_TCP && name == TCP_INFO) {
        struct tcp_info info = {.tcpi_state = tcp_state(description->endpoint)};
        return write_value(&info, sizeof info, address, size_address);
    }
    return get_other(description->endpoint, level, name, address, size_address);
}
