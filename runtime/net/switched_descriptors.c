/*
 * Getting host sockets from net. They come through one queue that all processes share, and the
 * tables' lock makes those take turns. Net offers each new connection unasked, so whoever made or
 * accepted it usually finds it there.
 */
#include "net/switched.h"

#include "ipc/switching.h"
#include "net/sockets.h"
#include "text.h"

#include <linux/futex.h>

enum {
    MAX_REQUESTS = 3 /* Net's answer is lost if it finds the queue full. */
};

/* Changed with the tables' lock and the memory lock held. The second keeps fork from copying the
 * kernel's table and this one at different moments. */
static struct cached_socket {
    uint32_t generation;
    _Atomic int fd;
} cache[MAX_ENDPOINTS / 2] RARELY_USED;

static struct cached_socket *cached_at(uint32_t endpoint) {
    return &cache[endpoint % MAX_ENDPOINTS / 2];
}

static uint32_t generation_of(uint32_t endpoint) {
    return end_state(endpoint) >> CHANNEL_GENERATION_SHIFT;
}

int switched_cached(uint32_t endpoint) {
    int fd = atomic_load_explicit(&cached_at(endpoint)->fd, memory_order_acquire);
    bool current =
        fd && endpoint % 2 == 0 && cached_at(endpoint)->generation == generation_of(endpoint);
    return current && !current_process()->borrows_memory ? fd : 0;
}

static void forget(uint32_t endpoint) {
    int fd = atomic_exchange(&cached_at(endpoint)->fd, 0);
    if (fd) {
        host(SYS_close, fd);
    }
}

/* A fork can leave one behind that only another thread of the parent was using. */
static void remember(uint32_t endpoint, int fd) {
    forget(endpoint);
    cached_at(endpoint)->generation = generation_of(endpoint);
    atomic_store_explicit(&cached_at(endpoint)->fd, fd, memory_order_release);
}

static bool has_first_number(uint32_t endpoint) {
    uint32_t fd = socket_at(endpoint)->first_number;
    uint32_t entry = atomic_load(&current_process()->table->entries[ANCHOR_COUNT + fd]);
    return entry && description_at(entry)->endpoint == endpoint;
}

bool switched_may_be_unused(const struct description *description) {
    return description->kind == KIND_SOCKET && switched_cached(description->endpoint) &&
           !has_first_number(description->endpoint);
}

void switched_close(const struct description *description) {
    lock_acquire(&memory_lock);
    forget(description->endpoint);
    lock_release(&memory_lock);
}

/* Only then will description_drop come by to close the descriptor. */
static bool may_keep(const struct description *description) {
    if (current_process()->borrows_memory) {
        return false;
    }
    for (uint32_t i = 0; i < current_thread()->hold_count; i++) {
        if (description_at(atomic_load(&current_thread()->record->holds[i])) == description) {
            return true;
        }
    }
    return has_first_number(description->endpoint) || descriptor_names(description);
}

/* Returns the next descriptor in the queue, 0 if it is empty, or -EMFILE. */
static int receive(struct socket_label *label) {
    struct socket_message message;
    socket_message_prepare(&message);
    if (host(SYS_recvmsg, SOCKET_QUEUE_FD, &message.header, MSG_CMSG_CLOEXEC) <= 0) {
        return 0;
    }
    *label = message.label;
    return message.header.msg_flags & MSG_CTRUNC ? -EMFILE : message.fd;
}

/* Of the sockets that come before it, this process keeps its own. Others will ask for theirs. */
static int search_queue(uint32_t wanted) {
    struct socket_label label;
    int fd;
    while ((fd = receive(&label)) > 0) {
        bool is_current = label.generation == generation_of(label.endpoint);
        if (is_current && label.endpoint == wanted) {
            break;
        }
        if (is_current && !current_process()->borrows_memory && has_first_number(label.endpoint) &&
            !switched_cached(label.endpoint)) {
            remember(label.endpoint, fd);
        } else {
            host(SYS_close, fd);
        }
    }
    return fd;
}

void switched_empty_queue(void) {
    lock_acquire(&memory_lock);
    search_queue(0);
    lock_release(&memory_lock);
}

/* Net answers within one turn of its loop, so signals wait. */
static void request(uint32_t endpoint) {
    _Atomic uint32_t *wanted = &shared->switching.wanted;
    atomic_store(wanted, endpoint);
    atomic_store(&shared->net.ports_changed, 1);
    wakeups_deliver(&(struct wakeups){.net = true});
    while (atomic_load(wanted) == endpoint) {
        host(SYS_futex, wanted, FUTEX_WAIT, endpoint);
    }
}

static struct host_socket fetch(const struct description *description) {
    uint32_t endpoint = description->endpoint;
    lock_acquire(&memory_lock);
    int fd = search_queue(endpoint);
    for (int requests = 0; fd == 0 && requests < MAX_REQUESTS; requests++) {
        request(endpoint);
        fd = search_queue(endpoint);
    }
    bool is_kept = fd > 0 && may_keep(description);
    if (is_kept) {
        remember(endpoint, fd);
    }
    lock_release(&memory_lock);
    if (fd <= 0) {
        return (struct host_socket){.fd = is_switched(description) ? -ENOBUFS : -ECONNRESET};
    }
    return (struct host_socket){.fd = fd, .is_loan = !is_kept};
}

struct host_socket switched_open(const struct description *description) {
    struct socket *socket = socket_at(description->endpoint);
    struct host_socket opened = {.fd = switched_cached(description->endpoint)};
    if (opened.fd && socket->has_passed_options) {
        return opened;
    }
    tables_lock();
    opened.fd = switched_cached(description->endpoint);
    if (!opened.fd) {
        opened = fetch(description);
    }
    if (opened.fd > 0 && !socket->has_passed_options) {
        socket_pass_options(socket, opened.fd);
        socket->has_passed_options = true;
    }
    tables_unlock();
    return opened;
}

void switched_end_loan(const struct host_socket *socket) {
    if (socket->is_loan) {
        host(SYS_close, socket->fd);
    }
}

void switched_take(const struct description *description) {
    if (is_switched(description)) {
        struct host_socket socket = switched_open(description);
        switched_end_loan(&socket);
    }
}
