/*
 * A socket belongs to the network namespace of the thread that makes it, and no thread of ours
 * could come back to the host's. So each other namespace has a thread, which makes a socket while
 * the main thread waits and otherwise touches nothing.
 */
#include "host/switch/netns.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    STACK_SIZE = 128 * 1024
};

static struct maker {
    bool exists;
    sem_t asked;
    sem_t answered; /* The two order every access to the fields below. */
    int (*job)(const struct maker *maker);
    int arguments[3];
    int result;
} makers[NETNS_GATEWAY + 1];

static uint64_t inside_cookie;
static uint64_t host_cookie;

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) < 0) {
    }
}

static void *serve(void *context) {
    for (struct maker *maker = context;; sem_post(&maker->answered)) {
        await(&maker->asked);
        int result = maker->job(maker);
        maker->result = result < 0 ? -errno : result;
    }
    return NULL;
}

static int ask(enum netns netns, int (*job)(const struct maker *), int first, int second,
               int third) {
    struct maker *maker = &makers[netns];
    if (!maker->exists) {
        return -ENETUNREACH;
    }
    maker->job = job;
    memcpy(maker->arguments, (int[]){first, second, third}, sizeof maker->arguments);
    sem_post(&maker->asked);
    await(&maker->answered);
    errno = -maker->result;
    return maker->result;
}

static int make_socket(const struct maker *maker) {
    return socket(maker->arguments[0], maker->arguments[1], maker->arguments[2]);
}

static int enter_namespace(const struct maker *maker) {
    return setns(maker->arguments[0], CLONE_NEWNET);
}

/* The gateway cannot choose its ports, so one in TIME_WAIT would fail a later connection. */
static int make_gateway(const struct maker *maker) {
    (void)maker;
    if (unshare(CLONE_NEWNET) < 0) {
        return -1;
    }
    AUTO_CLOSE int setting = open("/proc/sys/net/ipv4/tcp_max_tw_buckets", O_WRONLY);
    if (setting < 0 || write(setting, "0", 1) < 0) {
        print_message("warning", "/proc/sys is not writable, so rapid reconnections may fail",
                      NULL);
    }
    return 0;
}

static int drop_all(const struct maker *maker) {
    (void)maker;
    drop_capabilities(0);
    return 0;
}

static void start_maker(struct maker *maker) {
    pthread_attr_t attributes;
    pthread_t thread;
    sem_init(&maker->asked, 0, 0);
    sem_init(&maker->answered, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    errno = pthread_create(&thread, &attributes, serve, maker);
    must(errno ? -1 : 0, "start a thread");
    maker->exists = true;
}

static uint64_t namespace_cookie(int socket) {
    uint64_t cookie = 0;
    getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

static uint64_t cookie_of(enum netns netns) {
    AUTO_CLOSE int probe = netns_socket(netns, AF_INET, SOCK_STREAM, 0);
    uint64_t cookie = namespace_cookie(probe);
    must(cookie ? 0 : -1, "tell network namespaces apart");
    return cookie;
}

void netns_setup(int network_fd, bool with_gateway) {
    start_maker(&makers[NETNS_WORKLOAD]);
    must(ask(NETNS_WORKLOAD, enter_namespace, network_fd, 0, 0), "enter the workload's network");
    if (with_gateway) {
        start_maker(&makers[NETNS_GATEWAY]);
        must(ask(NETNS_GATEWAY, make_gateway, 0, 0, 0), "create the gateway's network namespace");
    }
    inside_cookie = cookie_of(NETNS_WORKLOAD);
    host_cookie = cookie_of(NETNS_HOST);
}

void netns_drop_capabilities(void) {
    ask(NETNS_WORKLOAD, drop_all, 0, 0, 0);
    ask(NETNS_GATEWAY, drop_all, 0, 0, 0);
}

int netns_socket(enum netns netns, int family, int type, int protocol) {
    if (netns != NETNS_HOST) {
        return ask(netns, make_socket, family, type | SOCK_NONBLOCK, protocol);
    }
    int fd = socket(family, type | SOCK_NONBLOCK, protocol);
    return fd < 0 ? -errno : fd;
}

/* A socket that does not say is treated as the host's, for which the least is done. */
enum netns netns_of(int socket) {
    uint64_t cookie = namespace_cookie(socket);
    if (cookie == host_cookie || cookie == 0) {
        return NETNS_HOST;
    }
    return cookie == inside_cookie ? NETNS_WORKLOAD : NETNS_OTHER;
}
