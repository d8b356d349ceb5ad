/* Reading, writing and polling a socket, with the errors that Linux gives at each stage. */
#include "net/sockets.h"

#include "files/late_close.h"
#include "net/host_epoll.h"
#include "net/switched.h"
#include "net/urgent.h"
#include "requests.h"

#include <poll.h>

struct socket_call {
    uint32_t endpoint;
    struct transfer *transfer;
};

static int pending_error(uint32_t endpoint) {
    const struct socket *socket = socket_at(endpoint);
    uint32_t state = end_state(endpoint);
    if (atomic_load(&socket->error_reported)) {
        return 0;
    }
    if (socket_settle(endpoint) == SOCKET_REFUSED) {
        return socket->connect_error;
    }
    if (state & CHANNEL_RESET) {
        return ECONNRESET;
    }
    return state & CHANNEL_BROKEN ? EPIPE : 0;
}

int socket_take_error(uint32_t endpoint) {
    if (socket_at(endpoint)->settings.type == SOCK_DGRAM) {
        return atomic_exchange(&socket_at(endpoint)->datagram_error, 0);
    }
    if (atomic_load(&socket_at(endpoint)->kept_error)) {
        return atomic_exchange(&socket_at(endpoint)->kept_error, 0);
    }
    int error = pending_error(endpoint);
    return error && !atomic_exchange(&socket_at(endpoint)->error_reported, true) ? error : 0;
}

/* An error alone does not say so, as net may still hold bytes that came before it. */
static bool has_received_all(uint32_t state, uint32_t endpoint) {
    return other_side_has(state, endpoint, SIDE_SHUT_WRITE) ||
           own_side_has(state, endpoint, SIDE_SHUT_READ);
}

static bool cannot_send(uint32_t state, uint32_t endpoint) {
    /* A Unix socket knows at once that nobody will read. TCP learns it by trying. */
    bool is_local = socket_at(endpoint)->settings.family == AF_UNIX;
    return own_side_has(state, endpoint, SIDE_SHUT_WRITE) ||
           state & (CHANNEL_RESET | CHANNEL_BROKEN) ||
           (is_local && other_side_has(state, endpoint, SIDE_CLOSED | SIDE_SHUT_READ));
}

static long try_receive(void *context) {
    const struct socket_call *call = context;
    struct transfer *transfer = call->transfer;
    /* The state is read first, so that the peer's last bytes cannot slip in between. */
    uint32_t state = end_state(call->endpoint);
    bool ended = has_received_all(state, call->endpoint);
    bool wants_all = transfer->flags & MSG_WAITALL && !ended;
    if (wants_all && transfer->flags & MSG_PEEK && ring_used(call->endpoint) < transfer->left) {
        return -EAGAIN;
    }
    long result = end_receive(call->endpoint, transfer);
    if (result == 0 && transfer->done == 0 && urgent_is_at_mark(call->endpoint)) {
        result = urgent_read_on(call->endpoint, transfer);
    }
    if (wants_all && transfer->done > 0) {
        transfer->stops_here |= transfer->flags & MSG_PEEK || urgent_is_at_mark(call->endpoint);
    }
    if (result < 0 ||
        (transfer->done > 0 && (!wants_all || transfer->left == 0 || transfer->stops_here))) {
        return result;
    }
    if (!ended) {
        return -EAGAIN;
    }
    return state & CHANNEL_RESET ? -socket_take_error(call->endpoint) : 0;
}

static long try_send(void *context) {
    const struct socket_call *call = context;
    struct transfer *transfer = call->transfer;
    uint32_t endpoint = call->endpoint;
    do {
        uint32_t state = end_state(endpoint);
        if (cannot_send(state, endpoint)) {
            bool reports = socket_at(endpoint)->settings.family != AF_UNIX;
            if (transfer->done > 0) {
                return 0;
            }
            return reports && socket_take_error(endpoint) == ECONNRESET ? -ECONNRESET
                                                                        : end_broken(transfer);
        }
        if (transfer->left > 0 && other_side_has(state, endpoint, SIDE_CLOSED)) {
            transfer_advance(transfer, smaller(transfer->left, RING_SIZE));
            end_mark(endpoint, CHANNEL_BROKEN);
            return 0;
        }
        long result = end_send(endpoint, transfer, socket_send_capacity(endpoint), 1);
        if (result <= 0 && transfer->left > 0) {
            return result ? result : -EAGAIN;
        }
    } while (transfer->left > 0);
    return 0;
}

static long run(struct description *description, struct transfer *transfer, long (*attempt)(void *),
                int64_t timeout) {
    struct socket_call call = {description->endpoint, transfer};
    return end_run(description, transfer, timeout, attempt, &call);
}

static long refuse_urgent_data(void) {
    return unsupported("urgent data (MSG_OOB) other than by TCP on the loopback", -EOPNOTSUPP);
}

/* Net passes no urgent byte on, so on its rings there is simply none to read. */
static bool can_look_for_urgent_data(const struct description *description) {
    return socket_is_internet(socket_at(description->endpoint)) && !is_switched(description);
}

long socket_is_at_mark(const struct description *description) {
    if (socket_at(description->endpoint)->settings.type != SOCK_STREAM) {
        return -ENOTTY;
    }
    return is_switched(description) ? refuse_urgent_data()
                                    : urgent_is_at_mark(description->endpoint);
}

static long send_urgent_data(struct description *description, struct transfer *transfer) {
    uint32_t endpoint = description->endpoint;
    if (endpoint >= FIRST_NET_ENDPOINT || is_with_net(end_state(endpoint))) {
        return refuse_urgent_data();
    }
    if (transfer->left > 0) {
        urgent_supersede(peer_of(endpoint));
    }
    long result = run(description, transfer, try_send, socket_at(endpoint)->settings.send_timeout);
    if (result > 0) {
        urgent_announce(peer_of(endpoint));
    }
    return result;
}

static long begin_transfer(const struct description *description, const struct transfer *transfer) {
    if (transfer->flags & MSG_FASTOPEN) {
        return -EOPNOTSUPP; /* As where net.ipv4.tcp_fastopen is 0, which its users expect. */
    }
    if (transfer->flags & MSG_OOB && !can_look_for_urgent_data(description)) {
        return refuse_urgent_data();
    }
    return socket_await_connection(description, transfer->flags);
}

static long socket_read(struct description *description, struct transfer *transfer) {
    const struct socket *socket = socket_at(description->endpoint);
    if (socket->settings.type != SOCK_STREAM) {
        return record_receive(description, transfer);
    }
    long result = begin_transfer(description, transfer);
    if (result == 0 && transfer->flags & MSG_OOB) {
        return socket->state == SOCKET_LISTENING ? -ENOTCONN
                                                 : urgent_receive(description->endpoint, transfer);
    }
    if (result < 0 || transfer->left == 0) {
        return result;
    }
    if (is_switched(description)) {
        return switched_read(description, transfer);
    }
    if (socket->state == SOCKET_REFUSED) {
        return -socket_take_error(description->endpoint);
    }
    if (socket->state != SOCKET_CONNECTED) {
        return socket->settings.family == AF_UNIX ? -EINVAL : -ENOTCONN;
    }
    transfer->discards = transfer->flags & MSG_TRUNC && socket->settings.family != AF_UNIX;
    result = run(description, transfer, try_receive, socket->settings.receive_timeout);
    if (result > 0 && socket->peer.port == DNS_PORT) {
        wait_for_reports(); /* The name may have been refused. */
    }
    return result;
}

static long socket_write(struct description *description, struct transfer *transfer) {
    late_close_finish();
    const struct socket *socket = socket_at(description->endpoint);
    if (socket->settings.type != SOCK_STREAM) {
        return record_send(description, transfer);
    }
    long result = begin_transfer(description, transfer);
    if (result < 0) {
        return result;
    }
    if (is_switched(description)) {
        return switched_write(description, transfer);
    }
    if (socket->state == SOCKET_CONNECTED && transfer->flags & MSG_OOB) {
        return send_urgent_data(description, transfer);
    }
    if (socket->state == SOCKET_CONNECTED) {
        return run(description, transfer, try_send, socket->settings.send_timeout);
    }
    if (socket->settings.family == AF_UNIX) {
        return -ENOTCONN;
    }
    int error = socket_take_error(description->endpoint);
    return error ? -error : end_broken(transfer);
}

static uint32_t poll_connected(uint32_t endpoint, uint32_t wanted) {
    uint32_t state = end_state(endpoint);
    bool received_all = has_received_all(state, endpoint);
    bool sent_all = cannot_send(state, endpoint);
    uint32_t capacity = socket_send_capacity(endpoint);
    uint32_t events = received_all ? POLLIN | POLLRDHUP : 0;
    events |= received_all && sent_all ? POLLHUP : 0;
    events |= urgent_poll(endpoint);
    if (wanted & POLLOUT && (sent_all || end_has_space(endpoint, capacity, capacity / 8))) {
        events |= POLLOUT;
    }
    return events;
}

static uint32_t socket_poll(struct description *description, uint32_t wanted) {
    uint32_t endpoint = description->endpoint;
    const struct socket *socket = socket_at(endpoint);
    if (socket->settings.type == SOCK_DGRAM) {
        return is_switched(description) ? host_epoll_events(description)
                                        : datagram_poll(endpoint, wanted);
    }
    enum socket_state state = socket_settle(endpoint);
    if (state == SOCKET_CONNECTED && is_switched(description)) {
        return host_epoll_events(description);
    }
    uint32_t error = pending_error(endpoint) ? POLLERR : 0;
    switch (state) {
    case SOCKET_CONNECTING:
        return 0;
    case SOCKET_CONNECTED:
        return poll_connected(endpoint, wanted | (wanted & POLLWRNORM ? POLLOUT : 0)) | error;
    case SOCKET_LISTENING:
        return listener_has_client(endpoint) ? POLLIN : 0;
    case SOCKET_REFUSED:
        return POLLIN | POLLOUT | POLLRDHUP | POLLHUP | error;
    default:
        return POLLOUT | POLLHUP;
    }
}

const struct file_operations socket_operations = {
    .read = socket_read,
    .write = socket_write,
    .poll = socket_poll,
};
