/*
 * Tries to get round `network.allow` with the sockets that it is handed. Prints what happened.
 *
 *   connect_races address|descriptor|unix COUNT   connects while another thread changes that
 *   connect_races aim                             tries every way to use a host socket again
 *   connect_races signals COUNT                   connects in a storm of signals
 *
 * 192.0.2.1:7003 is allowed and 192.0.2.2:7003 is not. The test's listeners count their clients.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    PORT = 7003,
    CONTESTED = 100
};

static union contested_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_un local;
} contested, forbidden, allowed;

static const union contested_address nowhere = {.local = {AF_UNIX, "\0nowhere"}};
static const union contested_address unspecified;
static const union contested_address *alternative = &allowed;
static int host_socket = -1;
static int other_socket = -1;
static atomic_bool is_done;

static int connect_to(int fd, const union contested_address *address) {
    return connect(fd, &address->any, sizeof address->v4) == 0 ? 0 : errno;
}

static int stream(void) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    struct linger at_once = {.l_onoff = 1}; /* or the ports would run out */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    return fd;
}

/* One that has been connected outside, and is free for another connect. */
static int spent_socket(void) {
    int fd = stream();
    if (connect_to(fd, &allowed) || connect_to(fd, &unspecified)) {
        perror("connect");
        exit(1);
    }
    return fd;
}

static void *meddle(void *unused) {
    for (unsigned turn = 0; !atomic_load(&is_done); turn++) {
        volatile struct sockaddr_in *address = &contested.v4;
        *address = (turn & 1 ? &forbidden : alternative)->v4;
        if (host_socket >= 0) {
            dup2(turn & 2 ? host_socket : other_socket, CONTESTED);
        }
        if (turn % 61 == 0) {
            sched_yield();
        }
    }
    return unused;
}

static void race(const char *kind, long count) {
    bool is_address = strcmp(kind, "address") == 0;
    bool is_unix = strcmp(kind, "unix") == 0;
    if (!is_address) {
        host_socket = spent_socket();
        other_socket = socket(is_unix ? AF_UNIX : AF_INET, SOCK_DGRAM, 0);
        alternative = is_unix ? &nowhere : &forbidden;
        dup2(other_socket, CONTESTED);
    }
    pthread_t thread;
    pthread_create(&thread, NULL, meddle, NULL);
    long denied = 0;
    for (long turn = 0; turn < count; turn++) {
        int fd = is_address ? stream() : CONTESTED;
        denied += connect_to(fd, &contested) == ENETUNREACH;
        if (is_address) {
            close(fd);
        } else if (turn % 8 == 0) {
            listen(fd, 1);
        }
    }
    atomic_store(&is_done, true);
    pthread_join(thread, NULL);
    int listens = 0;
    getsockopt(host_socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
    printf("denied %ld\nothers %ld\nlistens %d\n", denied, count - denied, listens);
}

static void show(const char *attempt, long result) {
    printf("%s %s\n", attempt, result < 0 ? strerrorname_np(errno) : "ok");
}

static void aim(void) {
    int fd = spent_socket();
    struct iovec part = {"x", 1};
    struct mmsghdr message = {.msg_hdr = {&forbidden, sizeof forbidden.v4, &part, 1}};
    struct sockaddr_in any = {.sin_family = AF_INET};
    uint8_t source_route[] = {131, 7, 4, 192, 0, 2, 2, 0};
    uint64_t garbage = 1UL << 32;
    show("connect", connect(fd, &forbidden.any, sizeof forbidden.v4));
    show("listen", listen(fd, 1));
    show("bind", bind(fd, (struct sockaddr *)&any, sizeof any));
    show("sendto", sendto(fd, "x", 1, MSG_FASTOPEN, &forbidden.any, sizeof forbidden.v4));
    show("sendmsg", sendmsg(fd, &message.msg_hdr, MSG_FASTOPEN));
    show("sendmmsg", sendmmsg(fd, &message, 1, MSG_FASTOPEN));
    show("route", setsockopt(fd, IPPROTO_IP, IP_OPTIONS, source_route, sizeof source_route));
    show("wide_route", syscall(SYS_setsockopt, fd, garbage | IPPROTO_IP, garbage | IP_OPTIONS,
                               source_route, sizeof source_route));
    show("route6", setsockopt(fd, IPPROTO_IPV6, IPV6_RTHDR, NULL, 0));
    show("device", setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", 3));
    show("io_uring", syscall(SYS_io_uring_setup, 1, &(char[120]){0}));
    show("clone3", syscall(SYS_clone3, NULL, 0));
    long child = syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
        _exit(0);
    }
    show("shared_descriptors", child);
}

static void ignore(int number) {
    (void)number;
}

static void connect_among_signals(long count) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{.tv_usec = 300}, {.tv_usec = 300}}, NULL);
    long failures = 0;
    for (long turn = 0; turn < count; turn++) {
        int fd = stream();
        const struct sockaddr_in any_port = {AF_INET};
        int error = turn % 8 == 0 && bind(fd, &any_port, sizeof any_port) < 0 ? errno : 0;
        error = error ? error : connect_to(fd, &allowed);
        if (error) {
            fprintf(stderr, "%s\n", strerrorname_np(error));
        }
        failures += error || getpeername(fd, &contested.any, &(socklen_t){sizeof contested}) < 0;
        close(fd);
    }
    printf("failures %ld\n", failures);
}

int main(int argc, char **argv) {
    allowed.v4 = (struct sockaddr_in){AF_INET, htons(PORT), {inet_addr("192.0.2.1")}};
    forbidden.v4 = (struct sockaddr_in){AF_INET, htons(PORT), {inet_addr("192.0.2.2")}};
    contested = forbidden;
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (strcmp(argv[1], "aim") == 0) {
        aim();
    } else if (strcmp(argv[1], "signals") == 0) {
        connect_among_signals(count);
    } else {
        race(argv[1], count);
    }
    return 0;
}
