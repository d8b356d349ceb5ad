/*
 * Blocking connects. The socket connects in the background and the call is answered later. Once we
 * have taken a call, only a fatal signal wakes its thread, so we look for the others ourselves.
 */
#include "host/switch/waits.h"

#include "host/switch/sockets.h"
#include "host/switch/switch.h"
#include "lib/network/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    MAX_WAITS = 8192,
    SIGNAL_CHECK_MILLIS = 20,
    RESTART_IF_ASKED = 512, /* the kernel's ERESTARTSYS, which delivering a signal resolves */
};

static struct wait {
    struct call call;
    int64_t deadline;        /* 0 if there is none */
    uint64_t shared_signals; /* that the last check saw */
    int socket;
    int family;
    int timeout_result;
    bool is_active;
} waits[MAX_WAITS];

static size_t extent;
static int64_t next_check;

static bool is_connecting(int socket) {
    int state = socket_tcp_state(socket);
    return state == TCP_SYN_SENT || state == TCP_SYN_RECV;
}

/* Another thread's connect may have taken the outcome. */
static int outcome_of(int socket, int family) {
    int result = socket_conclude(socket, family);
    if (result == -EINVAL) {
        return -ECONNABORTED;
    }
    return result == -EISCONN ? 0 : result;
}

static int64_t deadline_of(int socket) {
    struct timeval limit = {0};
    getsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, &(socklen_t){sizeof limit});
    if ((!limit.tv_sec && !limit.tv_usec) || limit.tv_sec > INT32_MAX) {
        return 0;
    }
    return now_millis() + limit.tv_sec * 1000 + (limit.tv_usec + 999) / 1000 + 1;
}

static long start_waiting(const struct call *call, int socket, int family, int result) {
    struct wait *wait = waits;
    while (wait < waits + extent && wait->is_active) {
        wait++;
    }
    int own = wait < waits + MAX_WAITS ? fcntl(socket, F_DUPFD, 0) : -1;
    if (own < 0) {
        return -ENOBUFS;
    }
    struct event_tag tag = {SWITCH_EVENT_AWAITED, (uint32_t)(wait - waits)};
    int error = events_control(EPOLL_CTL_ADD, own, EPOLLOUT | EPOLLET, tag);
    if (error) {
        close(own);
        return error;
    }
    if (extent == 0) {
        next_check = now_millis() + SIGNAL_CHECK_MILLIS;
    }
    if (wait == waits + extent) {
        extent++;
    }
    *wait = (struct wait){.call = *call,
                          .deadline = deadline_of(own),
                          .socket = own,
                          .family = family,
                          .timeout_result = result,
                          .is_active = true};
    return CALL_IS_PENDING;
}

long wait_if_blocking(const struct call *call, int socket, int family, int result) {
    if ((result != -EINPROGRESS && result != -EALREADY) || !socket_blocks(socket)) {
        return result;
    }
    return is_connecting(socket) ? start_waiting(call, socket, family, result)
                                 : outcome_of(socket, family);
}

/* Our copy goes first, so that the caller's close is the last one. */
static void finish(struct wait *wait, int result) {
    events_control(EPOLL_CTL_DEL, wait->socket, 0, (struct event_tag){0});
    close(wait->socket);
    wait->is_active = false;
    while (extent > 0 && !waits[extent - 1].is_active) {
        extent--;
    }
    call_answer(&wait->call, result);
}

void waits_handle_event(uint32_t index) {
    struct wait *wait = &waits[index % MAX_WAITS];
    if (wait->is_active && !is_connecting(wait->socket)) {
        /* A call that was interrupted is made again, and must then find the outcome. */
        bool is_wanted = call_is_waiting(&wait->call);
        finish(wait, is_wanted ? outcome_of(wait->socket, wait->family) : -EINTR);
    }
}

void waits_fail(int socket, int error) {
    uint64_t cookie = socket_cookie(socket);
    for (struct wait *wait = waits; wait < waits + extent; wait++) {
        if (wait->is_active && socket_cookie(wait->socket) == cookie &&
            call_is_waiting(&wait->call)) {
            socket_disconnect(socket);
            socket_get(socket, SOL_SOCKET, SO_ERROR); /* Disconnecting has left one. */
            finish(wait, error);
        }
    }
}

/*
 * The kernel gives a signal for the whole process to the first thread if that takes it, and any
 * other thread would have fetched it between two checks.
 */
static bool has_signal(struct wait *wait, const struct caller_status *caller) {
    uint64_t shared_signals = caller->shared_signals & ~caller->blocked_signals;
    bool lingers = shared_signals & wait->shared_signals;
    wait->shared_signals = shared_signals;
    return caller->own_signals & ~caller->blocked_signals ||
           (lingers && caller->process == wait->call.thread);
}

static void check_caller(struct wait *wait) {
    struct caller_status caller;
    if (call_read_status(&wait->call, &caller) == 0 && has_signal(wait, &caller)) {
        finish(wait, wait->deadline ? -EINTR : -RESTART_IF_ASKED);
    } else if (!call_is_waiting(&wait->call)) {
        finish(wait, -EINTR);
    }
}

int waits_serve(void) {
    if (extent == 0) {
        return -1;
    }
    int64_t now = now_millis();
    if (now >= next_check) {
        for (struct wait *wait = waits; wait < waits + extent; wait++) {
            if (wait->is_active && wait->deadline && wait->deadline <= now) {
                finish(wait, wait->timeout_result);
            } else if (wait->is_active) {
                check_caller(wait);
            }
        }
        /* With many of them, checking must not take all our time. */
        next_check = now_millis() + SIGNAL_CHECK_MILLIS + (int64_t)extent / 4;
    }
    return (int)(next_check - now);
}
