/* Calls on a switched socket. The host's never blocks, so a call that may wait does so in ppoll. */
#include "net/switched.h"

#include "clock.h"
#include "guest_rules.h"
#include "net/host_poll.h"
#include "net/sockets.h"
#include "requests.h"

#include <netinet/in.h>

enum {
    GATHERED_SIZE = 16 * 1024, /* Copying this much costs less than a further call. */
    PEEK_PAUSE_NANOS = 1000 * 1000,
};

struct stream_call {
    const struct description *description;
    struct transfer *transfer;
    int fd;
    int64_t timeout;  /* or 0 */
    int64_t deadline; /* 0 until the call first waits */
};

/* Returns 0, or what the call gives if it has moved nothing. */
static long await(struct stream_call *call, short events) {
    if (!may_wait(call->description, call->transfer->flags)) {
        return -EAGAIN;
    }
    if (!call->deadline) {
        call->deadline = call->timeout ? deadline_after(call->timeout) : NO_DEADLINE;
    }
    long result = host_poll(&(struct pollfd){call->fd, events, 0}, 1, call->deadline);
    if (result == -EINTR) {
        return call->timeout ? -EINTR : -ERESTARTSYS;
    }
    return result == -ETIMEDOUT ? -EAGAIN : result;
}

static int take_kept_error(const struct description *description) {
    _Atomic int32_t *kept = &socket_at(description->endpoint)->kept_error;
    return atomic_load(kept) ? atomic_exchange(kept, 0) : 0;
}

/* The host reports a reset once. If bytes came first, the program hears of it at its next call. */
static long finish(const struct stream_call *call, long reason) {
    if (call->transfer->done > 0 && (reason == -ECONNRESET || reason == -ETIMEDOUT)) {
        socket_at(call->description->endpoint)->kept_error = (int32_t)-reason;
    }
    return transfer_result(call->transfer, reason);
}

static long receive(struct stream_call *call) {
    struct transfer *transfer = call->transfer;
    bool wants_all = transfer->flags & MSG_WAITALL;
    while (transfer->left > 0) {
        struct segment part = transfer_peek(transfer);
        long result =
            host(SYS_recvfrom, call->fd, part.address, part.size, transfer->flags & MSG_TRUNC);
        if (result == -EAGAIN && (transfer->done == 0 || wants_all)) {
            result = await(call, POLLIN);
            if (result == 0) {
                continue;
            }
        }
        if (result <= 0) {
            return result;
        }
        transfer_advance(transfer, (size_t)result);
        if ((size_t)result < part.size && !wants_all) {
            break;
        }
    }
    return 0;
}

/* Nothing tells when more has come after what is waiting, so it looks again after a pause. */
static bool awaits_more(struct stream_call *call) {
    if (!(call->transfer->flags & MSG_WAITALL) || await(call, POLLIN) < 0 ||
        time_until(call->deadline) == 0) {
        return false;
    }
    struct pollfd end = {call->fd, POLLRDHUP, 0};
    return host_poll(&end, 1, deadline_after(PEEK_PAUSE_NANOS)) == -ETIMEDOUT;
}

/* Each host call would see the same bytes, so a vector is filled from one buffer. */
static long peek(struct stream_call *call) {
    struct transfer *transfer = call->transfer;
    struct segment part = transfer_peek(transfer);
    bool scatters = part.size < transfer->left;
    if (scatters) {
        part = (struct segment){(guest_ptr)request_buffer(),
                                smaller(transfer->left, REQUEST_BUFFER_SIZE)};
    }
    long result;
    for (bool may_grow = true;;) {
        result = host(SYS_recvfrom, call->fd, part.address, part.size, MSG_PEEK);
        if (result == -EAGAIN) {
            result = await(call, POLLIN);
            if (result < 0) {
                return result;
            }
        } else if (result > 0 && (size_t)result < part.size && may_grow &&
                   transfer->flags & MSG_WAITALL) {
            may_grow = awaits_more(call);
        } else {
            break;
        }
    }
    if (result > 0 && scatters) {
        return transfer_store(transfer, (const void *)part.address, (size_t)result);
    }
    transfer_advance(transfer, result > 0 ? (size_t)result : 0);
    return result;
}

/* The filter has no sendmsg, which could carry an address. */
static struct segment next_to_send(struct transfer *transfer) {
    struct transfer start = *transfer;
    start.left = smaller(start.left, GATHERED_SIZE);
    struct segment part = transfer_peek(transfer);
    return part.size >= start.left ? part : transfer_gather(&start);
}

static long send_all(struct stream_call *call) {
    struct transfer *transfer = call->transfer;
    for (;;) {
        struct segment part = next_to_send(transfer);
        int flags = part.size < transfer->left ? MSG_MORE : transfer->flags & (MSG_MORE | MSG_EOR);
        long result = host(SYS_sendto, call->fd, part.address, part.size, flags | MSG_NOSIGNAL);
        if (result < 0 && result != -EAGAIN) {
            return result == -EPIPE && transfer->done == 0 ? end_broken(transfer) : result;
        }
        transfer_advance(transfer, result > 0 ? (size_t)result : 0);
        if (transfer->left == 0) {
            return 0;
        }
        result = result == (long)part.size ? 0 : await(call, POLLOUT);
        if (result < 0) {
            return result;
        }
    }
}

static long run(const struct description *description, struct transfer *transfer, int64_t timeout,
                long (*move)(struct stream_call *)) {
    AUTO_END_LOAN struct host_socket socket = switched_open(description);
    long error = socket.fd < 0 ? socket.fd : -take_kept_error(description);
    struct stream_call call = {description, transfer, socket.fd, timeout, 0};
    return error ? error : finish(&call, move(&call));
}

long switched_read(const struct description *description, struct transfer *transfer) {
    return run(description, transfer, socket_at(description->endpoint)->settings.receive_timeout,
               transfer->flags & MSG_PEEK ? peek : receive);
}

long switched_write(const struct description *description, struct transfer *transfer) {
    return run(description, transfer, socket_at(description->endpoint)->settings.send_timeout,
               send_all);
}

uint32_t switched_poll(const struct description *description) {
    AUTO_END_LOAN struct host_socket socket = switched_open(description);
    struct pollfd entry = {socket.fd, HOST_EVENTS, 0};
    return socket.fd < 0 || host_poll_now(&entry, 1) < 0 ? POLLERR : (uint16_t)entry.revents;
}

long switched_shutdown(const struct description *description, unsigned how) {
    AUTO_END_LOAN struct host_socket socket = switched_open(description);
    return socket.fd < 0 ? socket.fd : host(SYS_shutdown, socket.fd, how);
}

long switched_count(const struct description *description, unsigned command, guest_ptr count) {
    AUTO_END_LOAN struct host_socket socket = switched_open(description);
    return socket.fd < 0 ? socket.fd : host(SYS_ioctl, socket.fd, command, count);
}

bool switched_passes_option(int level, int name) {
    uint64_t option = (uint64_t)name;
    return (level == SOL_SOCKET && filter_allows_set_socket_option_argument2(option)) ||
           (level == IPPROTO_TCP && filter_allows_set_tcp_option_argument2(option)) ||
           (level == IPPROTO_IP && filter_allows_set_ip_option_argument2(option)) ||
           (level == IPPROTO_IPV6 && filter_allows_set_ipv6_option_argument2(option));
}

static bool host_tells(int level, int name) {
    uint64_t option = (uint64_t)name;
    return (level == SOL_SOCKET && filter_allows_get_socket_option_argument2(option)) ||
           (level == IPPROTO_TCP && filter_allows_get_tcp_option_argument2(option)) ||
           (level == IPPROTO_IP && filter_allows_get_ip_option_argument2(option)) ||
           (level == IPPROTO_IPV6 && filter_allows_get_ipv6_option_argument2(option));
}

long switched_set_option(const struct description *description, int level, int name,
                         guest_ptr value, int size) {
    if (!switched_passes_option(level, name)) {
        return -ENOPROTOOPT;
    }
    AUTO_END_LOAN struct host_socket socket = switched_open(description);
    return socket.fd < 0 ? socket.fd : host(SYS_setsockopt, socket.fd, level, name, value, size);
}

long switched_get_option(const struct description *description, int level, int name,
                         guest_ptr value, guest_ptr size_address) {
    bool is_kept = level == SOL_SOCKET && name == SO_ERROR &&
                   atomic_load(&socket_at(description->endpoint)->kept_error);
    if (is_kept || !host_tells(level, name)) {
        return -ENOPROTOOPT;
    }
    AUTO_END_LOAN struct host_socket socket = switched_open(description);
    long result = socket.fd < 0 ? socket.fd
                                : host(SYS_getsockopt, socket.fd, level, name, value, size_address);
    /* The host's socket is of IPv4 whenever the peer is, whatever the program's. */
    return result == -EOPNOTSUPP ? -ENOPROTOOPT : result;
}

void switched_ask_for_edges(const struct description *description) {
    if (description->kind == KIND_SOCKET && shared->boot.switches) {
        end_mark(description->endpoint, CHANNEL_WANTS_EDGES);
    }
}

uint32_t switched_arrivals(const struct description *description) {
    return atomic_load(&shared->switching.arrivals[description->endpoint / 2]);
}
