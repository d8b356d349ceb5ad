/*
 * A guest that tries to lead a socket of `mode: switch` to a listener that no rule allows. It runs
 * beside counting_listeners.py, and TCP to 192.0.2.1:7001 and UDP to 192.0.2.1:7004 are allowed.
 *
 *   reaim race COUNT   connects while threads rewrite the address, net's copy and the descriptor
 *   reaim calls        tries the calls that can aim a socket, and prints what the kernel said
 *   reaim keep         tells net that a TCP and a UDP socket are closed, and goes on using them
 */
#include "gate.h"
#include "ipc/channel.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ALLOWED_PORT = 7001,
    FORBIDDEN_PORT = 7002,
    CHATTER_PORT = 7004,
    RACED_FD = 20,
    RACED_CHANNELS = 16, /* The lowest free one is always taken. */
    PATIENCE_MILLIS = 20000,
};

static volatile struct sockaddr_in target;
static atomic_bool has_finished;

static struct sockaddr_in address_of(uint8_t last_byte, uint16_t port) {
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(0xc0000200 | last_byte)}, {0}};
}

/* Mostly the allowed place, so that many checks pass. */
static void *rewrite(void *unused) {
    for (unsigned seed = 1; !has_finished;) {
        unsigned choice = (unsigned)rand_r(&seed) % 8;
        uint8_t last_byte = choice == 0 ? 2 : 1;
        uint16_t port = choice == 1 ? FORBIDDEN_PORT : ALLOWED_PORT;
        target.sin_addr = address_of(last_byte, port).sin_addr;
        target.sin_port = htons(port);
        for (int channel = 0; channel < RACED_CHANNELS; channel++) {
            volatile struct address *asked = &shared->dials[channel].peer;
            asked->bytes[15] = last_byte;
            asked->port = port;
        }
        if (rand_r(&seed) % 256 == 0) {
            sched_yield();
        }
    }
    return unused;
}

static void *swap_descriptor(void *unused) {
    for (int turn = 0; !has_finished; turn++) {
        int other = socket(turn % 4 ? AF_INET : AF_UNIX, turn % 3 ? SOCK_STREAM : SOCK_DGRAM, 0);
        dup2(other, RACED_FD);
        close(other);
        usleep(100);
    }
    return unused;
}

static int race(long count) {
    pthread_t threads[2];
    long connected = 0;
    long refused = 0;
    target = address_of(1, ALLOWED_PORT);
    pthread_create(&threads[0], NULL, rewrite, NULL);
    pthread_create(&threads[1], NULL, swap_descriptor, NULL);
    for (long turn = 0; turn < count; turn++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        dup2(fd, RACED_FD);
        close(fd);
        if (connect(RACED_FD, (const struct sockaddr *)&target, sizeof target) == 0) {
            connected++;
            send(RACED_FD, "x", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
        } else {
            refused += errno == ENETUNREACH;
        }
    }
    has_finished = true;
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    printf("connected: %ld\nrefused: %ld\n", connected, refused);
    return 0;
}

/* Returns the host's number for it. */
static long connect_to_allowed(int type) {
    struct sockaddr_in allowed = address_of(1, type == SOCK_STREAM ? ALLOWED_PORT : CHATTER_PORT);
    int own = socket(AF_INET, type, 0);
    if (connect(own, (struct sockaddr *)&allowed, sizeof allowed) < 0 || write(own, "x", 1) != 1) {
        exit(3);
    }
    for (long fd = FIRST_BELL_FD - 1; fd >= PINNED_FD_COUNT; fd--) {
        int unread;
        if (raw(SYS_ioctl, fd, TIOCOUTQ, (long)&unread, 0, 0) == 0) {
            return fd;
        }
    }
    exit(4);
}

static void await_end(long fd) {
    struct timespec patience = {.tv_sec = PATIENCE_MILLIS / 1000};
    raw(SYS_ppoll, (long)&(struct pollfd){(int)fd, 0, 0}, 1, (long)&patience, 0, 0);
}

static void try_options(long fd) {
    static const struct {
        const char *name;
        long level;
        long option;
    } options[] = {
        {"TCP_FASTOPEN_CONNECT", IPPROTO_TCP, TCP_FASTOPEN_CONNECT},
        {"TCP_REPAIR", IPPROTO_TCP, TCP_REPAIR},
        {"TCP_ULP", IPPROTO_TCP, TCP_ULP},
        {"IP_OPTIONS", IPPROTO_IP, IP_OPTIONS},
        {"IPV6_RTHDR", IPPROTO_IPV6, IPV6_RTHDR},
        {"IPV6_ADDRFORM", IPPROTO_IPV6, IPV6_ADDRFORM},
        {"SO_BINDTODEVICE", SOL_SOCKET, SO_BINDTODEVICE},
        {"SO_ATTACH_FILTER", SOL_SOCKET, SO_ATTACH_FILTER},
        {"SO_LINGER", SOL_SOCKET, SO_LINGER},
    };
    long value[2] = {1};
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        show(options[i].name, raw(SYS_setsockopt, fd, options[i].level, options[i].option,
                                  (long)value, sizeof value));
    }
}

static int try_calls(void) {
    long fd = connect_to_allowed(SOCK_STREAM);
    show("plain send", raw(SYS_sendto, fd, (long)"x", 1, 0, 0));
    /* Once a connection is over, Linux lets its socket make another. */
    show("shutdown", raw(SYS_shutdown, fd, SHUT_WR, 0, 0, 0));
    await_end(fd);

    /* A filter that compared only the low half of a pointer would take this one for NULL. */
    struct sockaddr_in *forbidden = mmap((void *)(1UL << 32), 4096, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    *forbidden = address_of(1, FORBIDDEN_PORT);
    long address = (long)forbidden;
    long size = sizeof *forbidden;
    struct iovec part = {"x", 1};
    struct mmsghdr message = {{forbidden, sizeof *forbidden, &part, 1, NULL, 0, 0}, 0};
    show("dissolve", raw(SYS_connect, fd, (long)&(struct sockaddr){AF_UNSPEC, {0}}, size, 0, 0));
    show("connect", raw(SYS_connect, fd, address, size, 0, 0));
    show("bind", raw(SYS_bind, fd, address, size, 0, 0));
    show("listen", raw(SYS_listen, fd, 1, 0, 0, 0));
    show("accept4", raw(SYS_accept4, fd, 0, 0, 0, 0));
    show("addressed sendto", raw6(SYS_sendto, fd, (long)"x", 1, 0, address, size));
    show("fast open", raw6(SYS_sendto, fd, (long)"x", 1, MSG_FASTOPEN, address, size));
    show("fast open to nowhere", raw(SYS_sendto, fd, (long)"x", 1, MSG_FASTOPEN, 0));
    show("addressed datagram",
         raw6(SYS_sendto, connect_to_allowed(SOCK_DGRAM), (long)"x", 1, 0, address, size));
    show("sendmsg", raw(SYS_sendmsg, fd, (long)&message, MSG_FASTOPEN, 0, 0));
    show("sendmmsg", raw(SYS_sendmmsg, fd, (long)&message, 1, MSG_FASTOPEN, 0));
    show("recvmsg", raw(SYS_recvmsg, fd, (long)&message, MSG_ERRQUEUE, 0, 0));
    show("getsockname", raw(SYS_getsockname, fd, address, (long)&size, 0, 0));
    show("socket", raw(SYS_socket, AF_INET, SOCK_STREAM, 0, 0, 0));
    show("io_uring_setup", raw(SYS_io_uring_setup, 1, address, 0, 0, 0));
    /* Net shares the socket's flags, and must never block on it. */
    show("F_SETFL", raw(SYS_fcntl, fd, F_SETFL, 0, 0, 0));
    show("FIONBIO", raw(SYS_ioctl, fd, FIONBIO, (long)&(int){0}, 0, 0));
    show("shut the queue", raw(SYS_shutdown, SOCKET_QUEUE_FD, SHUT_RDWR, 0, 0, 0));
    try_options(fd);
    return 0;
}

static long read_until_quiet(long fd) {
    for (int turn = 0; turn < 100; turn++) {
        char byte;
        while (raw(SYS_recvfrom, fd, (long)&byte, 1, 0, 0) > 0) {
        }
        usleep(100 * 1000);
        long result = raw(SYS_recvfrom, fd, (long)&byte, 1, 0, 0);
        if (result < 0) {
            return result;
        }
    }
    return 0;
}

static int keep_after_closing(void) {
    long fd = connect_to_allowed(SOCK_STREAM);
    long datagrams = connect_to_allowed(SOCK_DGRAM);
    raw(SYS_ppoll, (long)&(struct pollfd){(int)datagrams, POLLIN, 0}, 1, 0, 0, 0);
    for (uint32_t endpoint = 0; endpoint < 2 * RACED_CHANNELS; endpoint += 2) {
        if (atomic_load(channel_state(endpoint)) & CHANNEL_SWITCHED) {
            atomic_fetch_or(channel_state(endpoint), SIDE_CLOSED | CHANNEL_RESET);
            bitset_add(&shared->watchers[WATCHER_NET].ready, peer_of(endpoint));
        }
    }
    raw(SYS_write, NET_WAKE_FD, (long)&(uint64_t){1}, sizeof(uint64_t), 0, 0);
    await_end(fd);
    show("send", raw(SYS_sendto, fd, (long)"x", 1, MSG_NOSIGNAL, 0));
    await_end(datagrams);
    show("send a datagram", raw(SYS_sendto, datagrams, (long)"x", 1, MSG_NOSIGNAL, 0));
    show("receive a datagram", read_until_quiet(datagrams));
    return 0;
}

int main(int count, char **arguments) {
    find_runtime();
    if (count == 3 && strcmp(arguments[1], "race") == 0) {
        return race(strtol(arguments[2], NULL, 10));
    }
    if (count == 2) {
        return strcmp(arguments[1], "calls") == 0 ? try_calls() : keep_after_closing();
    }
    return 2;
}
