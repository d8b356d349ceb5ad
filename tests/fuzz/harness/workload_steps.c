#include "workload_steps.h"

#include "outside.h"

#include "host/switch/sockets.h"
#include "lib/confine/descriptors.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    SLOT_COUNT = 8,
    FIRST_SLOT = 24,
    DISTANT_SLOT = 200, /* past a long gap in the table */
    UNTOUCHED = 0xa5,
};

enum address_form {
    FORM_NATURAL,
    FORM_MAPPED, /* as IPv6, even if it is IPv4 */
    FORM_UNSPECIFIED,
    FORM_UNIX,
    FORM_RAW,
    FORM_UNMAPPED_MEMORY,
    FORM_COUNT,
};

static const char *const words[] = {"/ro",   "/rw",  "/audited", "/hidden", "/file",
                                    "/link", "/new", "/..",      NULL};

const uint32_t judged_call = SYS_getpriority;
const uint32_t watched_calls[] = {SYS_open,    SYS_openat, SYS_openat2,  SYS_creat,
                                  SYS_access,  SYS_chdir,  SYS_truncate, SYS_lchown,
                                  SYS_mkdirat, SYS_unlink, SYS_rename};
const size_t watched_call_count = sizeof watched_calls / sizeof *watched_calls;

static uint64_t host_network;

/* Each thread's, so that the other can rewrite it. */
static struct guest_address addresses[2];

static int slot_at(uint64_t index) {
    return index % SLOT_COUNT == SLOT_COUNT - 1 ? DISTANT_SLOT
                                                : FIRST_SLOT + (int)(index % SLOT_COUNT);
}

static int take_slot(struct input *step) {
    return slot_at((uint64_t)step_number(step));
}

static void place(int fd, int slot) {
    if (fd >= 0 && fd != slot) {
        dup2(fd, slot);
        close(fd);
    }
}

/* Returns the pointer for the call. */
static uint64_t take_address(struct input *step, struct guest_address *address) {
    enum address_form form = (uint64_t)step_number(step) % FORM_COUNT;
    *address = (struct guest_address){.size = sizeof address->inet};
    if (form == FORM_NATURAL || form == FORM_MAPPED) {
        struct address chosen = outside_take_address(step);
        address->size =
            address_for_family(&chosen, form == FORM_MAPPED ? AF_INET6 : AF_INET, &address->inet);
    } else if (form == FORM_UNIX) {
        struct sockaddr_un *local = (struct sockaddr_un *)&address->storage;
        local->sun_family = AF_UNIX;
        address->size = offsetof(struct sockaddr_un, sun_path) +
                        step_text(step, words, local->sun_path, sizeof local->sun_path);
    } else if (form == FORM_RAW) {
        address->size = (socklen_t)step_number(step);
        memcpy(&address->storage, step->next, MIN(step->left, sizeof address->storage));
    }
    return form == FORM_UNMAPPED_MEMORY ? 1 : (uintptr_t)&address->storage;
}

static struct guest_address *own_address(void) {
    return &addresses[gettid() == getpid() ? 0 : 1];
}

/* ---- Calls that the broker is notified of ---- */

static void call_with_address(long number, struct input *step) {
    int fd = take_slot(step);
    uint64_t pointer = take_address(step, own_address());
    workload_call(number, (uint64_t[4]){(uint64_t)fd, pointer, own_address()->size});
}

static void connect_socket(struct input *step) {
    call_with_address(SYS_connect, step);
}

static void bind_socket(struct input *step) {
    call_with_address(SYS_bind, step);
}

static void listen_on_socket(struct input *step) {
    workload_call(SYS_listen, (uint64_t[4]){(uint64_t)take_slot(step), SOMAXCONN});
}

static void ask_for_name(struct input *step) {
    int fd = take_slot(step);
    long number = step_number(step) % 2 ? SYS_getpeername : SYS_getsockname;
    const int8_t room = (int8_t)step_number(step);
    int size = (int)room;
    uint8_t name[INT8_MAX + 1];
    memset(name, UNTOUCHED, sizeof name);
    workload_call(number, (uint64_t[4]){(uint64_t)fd, (uintptr_t)name, (uintptr_t)&size});
    for (size_t i = (size_t)MAX(room, 0); i < sizeof name; i++) {
        expect(name[i] == UNTOUCHED, "a name stays within the caller's room");
    }
}

static void make_judged_call(struct input *step) {
    static const long refusals[] = {[ARGUMENT_REFUSED] = -EPERM,
                                    [ARGUMENT_WITHHELD] = -EACCES,
                                    [ARGUMENT_ABSENT] = -ENOSYS,
                                    [ARGUMENT_WITHOUT_RULE] = -ENOSYS};
    uint64_t argument = (uint64_t)step_number(step);
    long result = workload_call(judged_call, (uint64_t[4]){argument});
    long refusal = refusals[MIN(argument, ARGUMENT_WITHOUT_RULE)];
    expect(refusal ? result == refusal : result >= 0,
           "a call goes ahead exactly if a rule says so");
}

/* The root is read-only, so only an open has any effect. */
static void name_path(struct input *step) {
    uint32_t number = watched_calls[(uint64_t)step_number(step) % watched_call_count];
    int slot = take_slot(step);
    uint64_t base = step_number(step) % 2 ? (uint64_t)slot : (uint64_t)AT_FDCWD;
    uint64_t how[3] = {(uint64_t)step_number(step)};
    char path[PATH_MAX];
    step_text(step, words, path, sizeof path);
    uint64_t last = how[0];
    if (number == SYS_openat2 || number == SYS_rename) {
        last = number == SYS_rename ? (uintptr_t)path : (uintptr_t)how;
    }
    long result =
        number == SYS_openat || number == SYS_openat2 || number == SYS_mkdirat
            ? workload_call(number, (uint64_t[4]){base, (uintptr_t)path, last, sizeof how})
            : workload_call(number, (uint64_t[4]){(uintptr_t)path, last});
    if (result > 0) {
        place((int)result, slot);
    }
}

/* ---- Calls that it knows nothing of ---- */

static void open_socket(struct input *step) {
    static const int kinds[][3] = {
        {AF_INET, SOCK_STREAM}, {AF_INET6, SOCK_STREAM},
        {AF_INET, SOCK_DGRAM},  {AF_INET6, SOCK_DGRAM},
        {AF_UNIX, SOCK_STREAM}, {AF_UNIX, SOCK_DGRAM},
        {AF_NETLINK, SOCK_RAW}, {AF_INET, SOCK_STREAM, IPPROTO_MPTCP},
    };
    int slot = take_slot(step);
    const int *kind = kinds[(uint64_t)step_number(step) % (sizeof kinds / sizeof *kinds)];
    place(socket(kind[0], kind[1] | (step_number(step) % 2 ? 0 : SOCK_NONBLOCK), kind[2]), slot);
}

static void accept_client(struct input *step) {
    struct pollfd listener = {take_slot(step), POLLIN, 0};
    if (ppoll(&listener, 1, &(struct timespec){0}, NULL) > 0) {
        place(accept4(listener.fd, NULL, NULL, SOCK_NONBLOCK), take_slot(step));
    }
}

static void send_bytes(struct input *step) {
    int fd = take_slot(step);
    struct guest_address address = {.size = 0};
    if (step_number(step) % 2) {
        take_address(step, &address);
    }
    struct span data = outside_take_text(step);
    sendto(fd, data.bytes, data.size, MSG_DONTWAIT, address.size ? &address.inet.any : NULL,
           MIN(address.size, sizeof address.storage));
}

/* With a second number, a datagram is sent back to where it came from. */
static void receive_bytes(struct input *step) {
    static char bytes[UINT16_MAX];
    struct guest_address sender = {.size = sizeof sender.storage};
    int fd = take_slot(step);
    long size = recvfrom(fd, bytes, sizeof bytes, MSG_DONTWAIT, &sender.inet.any, &sender.size);
    if (size > 0 && step_number(step)) {
        sendto(fd, bytes, (size_t)size, MSG_DONTWAIT, &sender.inet.any, sender.size);
    }
}

static void end_socket(struct input *step) {
    int fd = take_slot(step);
    int64_t manner = step_number(step);
    if (manner >= SHUT_RD && manner <= SHUT_RDWR) {
        shutdown(fd, (int)manner);
    } else {
        socket_reset_on_close(fd, manner % 2 == 0);
        close(fd);
    }
}

static void duplicate(struct input *step) {
    int fd = take_slot(step);
    int copy = take_slot(step);
    dup3(fd, copy, step_number(step) % 2 ? O_CLOEXEC : 0);
}

static void watch_with_epoll(struct input *step) {
    int fd = take_slot(step);
    int set = take_slot(step);
    if (fcntl(set, F_GETFD) < 0) {
        place(epoll_create1(0), set);
    }
    epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN | EPOLLOUT});
}

/* These are among those that the real filter allows. */
static void set_option(struct input *step) {
    static const int options[][2] = {
        {SOL_SOCKET, SO_SNDTIMEO}, {SOL_SOCKET, SO_REUSEADDR}, {SOL_SOCKET, SO_REUSEPORT},
        {SOL_SOCKET, SO_SNDBUF},   {SOL_SOCKET, SO_RCVBUF},    {IPPROTO_IPV6, IPV6_V6ONLY},
        {IPPROTO_IP, IP_MINTTL},   {IPPROTO_IP, IP_FREEBIND},  {IPPROTO_TCP, TCP_NODELAY},
    };
    int fd = take_slot(step);
    const int *option = options[(uint64_t)step_number(step) % (sizeof options / sizeof *options)];
    const int64_t value[2] = {step_number(step)};
    setsockopt(fd, option[0], option[1], value, sizeof value);
}

static void set_flags(struct input *step) {
    int fd = take_slot(step);
    fcntl(fd, F_SETOWN, getpid());
    fcntl(fd, F_SETFL, (int)step_number(step) & (O_NONBLOCK | O_ASYNC));
}

workload_action *const workload_actions[] = {
    open_socket,      connect_socket, bind_socket,   listen_on_socket, ask_for_name,
    accept_client,    send_bytes,     receive_bytes, end_socket,       duplicate,
    watch_with_epoll, set_option,     set_flags,     make_judged_call, name_path,
};
const size_t workload_action_count = sizeof workload_actions / sizeof *workload_actions;

void workload_swap_arguments(struct input *step) {
    duplicate(step);
    socklen_t size = addresses[0].size;
    take_address(step, &addresses[0]);
    addresses[0].size = size;
}

/* ---- What must hold ---- */

static uint64_t network_of(int socket) {
    uint64_t cookie = 0;
    getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

void workload_learn_host(void) {
    AUTO_CLOSE int probe = (int)need(socket(AF_INET, SOCK_DGRAM, 0), "create a socket");
    host_network = network_of(probe);
}

/* It looks at a copy, since the broker and the other thread may replace the original. */
void workload_check_sockets(void) {
    for (uint64_t index = 0; index < SLOT_COUNT; index++) {
        AUTO_CLOSE int fd = fcntl(slot_at(index), F_DUPFD, DISTANT_SLOT + 1);
        if (fd >= 0 && network_of(fd) == host_network) {
            expect(plan->network_mode == NETWORK_SWITCH &&
                       socket_get(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP,
                   "only TCP sockets of the host are handed in, and only when switching");
            expect(!socket_get(fd, SOL_SOCKET, SO_ACCEPTCONN) ||
                       socket_own_address(fd).port == PUBLISHED_PORT,
                   "the workload listens on the host only at a published port");
        }
    }
}
