/*
 * A connected UDP socket is switched when its first datagram leaves the sandbox, and never later,
 * because its port on the host would change. Once it is connected elsewhere it stays on rings.
 *
 * A call that finds the socket changed under it starts again.
 */
#include "net/switched.h"

#include "net/host_poll.h"
#include "net/interfaces.h"
#include "net/sockets.h"
#include "requests.h"

#include <netinet/in.h>

static bool may_switch(uint32_t endpoint) {
    const struct socket *socket = socket_at(endpoint);
    uint32_t state = end_state(endpoint);
    return !socket->routed.port && !(state & (CHANNEL_SWITCHED | CHANNEL_RESET)) &&
           !own_side_has(state, endpoint, SIDE_SHUT_READ) && ring_used(endpoint) == 0 &&
           socket->settings.protocol == IPPROTO_UDP && !address_is_own(&socket->peer) &&
           !udp_port_is_published(socket->local.port);
}

static long try_outcome(void *context) {
    uint32_t endpoint = *(uint32_t *)context;
    uint32_t state = end_state(endpoint);
    if (state & (CHANNEL_SWITCHED | CHANNEL_RESET)) {
        return 0;
    }
    if (is_with_net(state)) {
        return -EAGAIN;
    }
    wait_for_reports();
    return -shared->dials[endpoint / 2].error;
}

long switched_begin_datagrams(const struct description *description) {
    uint32_t endpoint = description->endpoint;
    if (!shared->boot.switches || !shared->boot.has_egress || !may_switch(endpoint)) {
        return 0;
    }
    tables_lock();
    if (may_switch(endpoint) && !is_with_net(end_state(endpoint))) {
        socket_dial(endpoint, &(struct dial){.kind = DIAL_SWITCHED_DATAGRAMS,
                                             .peer = socket_at(endpoint)->peer});
    }
    bool has_dialled = end_state(endpoint) & CHANNEL_DIALLED;
    tables_unlock();
    long result = has_dialled ? retry_when_raised(endpoint, 0, try_outcome, &endpoint) : 0;
    return result == -ERESTARTSYS ? -ERESTARTNOINTR : result;
}

void switched_end_datagrams(uint32_t endpoint) {
    if (is_with_net(end_state(endpoint))) {
        end_mark(endpoint, CHANNEL_RESET);
    }
}

struct datagram_call {
    const struct description *description;
    struct transfer *transfer;
    int fd;
};

static long repeat(struct datagram_call *call, long (*attempt)(struct datagram_call *),
                   uint32_t events, int64_t timeout) {
    AUTO_END_LOAN struct host_socket socket = switched_open(call->description);
    call->fd = socket.fd;
    int64_t deadline = timeout ? deadline_after(timeout) : NO_DEADLINE;
    for (long slept = 0;;) {
        struct wait wait = wait_begin();
        wait_on(call->description->endpoint);
        if (!is_switched(call->description)) {
            return -ERESTARTNOINTR;
        }
        long result = socket.fd < 0 ? socket.fd : attempt(call);
        if (result != -EAGAIN || slept == -ETIMEDOUT ||
            !may_wait(call->description, call->transfer->flags)) {
            return result;
        }
        if (slept == -EINTR) {
            return timeout ? -EINTR : -ERESTARTSYS;
        }
        host_wait_begin();
        host_wait_socket(call->description, events);
        slept = host_wait_sleep(wait, deadline);
    }
}

static long try_send(struct datagram_call *call) {
    struct segment all = transfer_gather(call->transfer);
    return all.size < call->transfer->left
               ? -EFAULT
               : host(SYS_sendto, call->fd, all.address, all.size, MSG_NOSIGNAL);
}

long switched_send_datagram(const struct description *description, struct transfer *transfer) {
    return repeat(&(struct datagram_call){description, transfer, 0}, try_send, POLLOUT,
                  socket_at(description->endpoint)->settings.send_timeout);
}

/* The same as rings tell of a datagram from outside. */
static void describe(const struct socket *socket, struct envelope *envelope) {
    envelope->origin = (struct origin){
        .source = socket->peer,
        .target = socket->local,
        .hop_limit = DEFAULT_HOP_LIMIT,
        .time = socket->settings.changed_options && socket_wants_times(socket)
                    ? clock_now(CLOCK_REALTIME)
                    : 0,
    };
}

static long try_receive(struct datagram_call *call) {
    uint32_t endpoint = call->description->endpoint;
    struct transfer *transfer = call->transfer;
    struct segment space = transfer_peek(transfer);
    bool scatters = space.size < transfer->left;
    if (scatters) {
        space = (struct segment){(guest_ptr)request_buffer(),
                                 smaller(transfer->left, REQUEST_BUFFER_SIZE)};
    }
    long size = host(SYS_recvfrom, call->fd, space.address, space.size,
                     MSG_TRUNC | (transfer->flags & MSG_PEEK));
    if (size < 0) {
        bool has_ended = own_side_has(end_state(endpoint), endpoint, SIDE_SHUT_READ);
        return size == -EAGAIN && has_ended ? 0 : size;
    }
    size_t taken = smaller((size_t)size, space.size);
    if (scatters && transfer_store(transfer, (const void *)space.address, taken) < 0) {
        return -EFAULT;
    }
    if (transfer->envelope) {
        describe(socket_at(endpoint), transfer->envelope);
        transfer->envelope->result_flags |= taken < (size_t)size ? MSG_TRUNC : 0;
    }
    return transfer->flags & MSG_TRUNC ? size : (long)taken;
}

long switched_receive_datagram(const struct description *description, struct transfer *transfer) {
    return repeat(&(struct datagram_call){description, transfer, 0}, try_receive, POLLIN,
                  socket_at(description->endpoint)->settings.receive_timeout);
}
