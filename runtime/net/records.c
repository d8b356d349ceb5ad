/*
 * Sockets that keep message boundaries: Unix datagram and sequenced-packet sockets, UDP and
 * netlink. A sender writes a header and the bytes straight into the receiver's ring. Many
 * may send to one socket, which may close at any time, so this is done under the tables' lock.
 */
#include "net/sockets.h"

#include "net/envelope.h"
#include "net/host_unix.h"
#include "net/rights.h"
#include "net/switched.h"
#include "requests.h"
#include "wait.h"

#include <poll.h>

struct record_header {
    uint32_t size;
    struct origin origin;
};

struct record_call {
    uint32_t endpoint;
    struct transfer *transfer;
    uint32_t waits_on; /* where a sender hears that its receiver has made room */
    bool is_from_resolver;
};

static void peek_header(uint32_t endpoint, struct record_header *header) {
    struct transfer transfer = transfer_of((guest_ptr)header, sizeof *header, AT_CURRENT_OFFSET);
    ring_drain(endpoint, 0, sizeof *header, &transfer);
}

long record_next_size(uint32_t endpoint) {
    struct record_header header = {0};
    tables_lock();
    peek_header(endpoint, &header);
    long from_host = ring_used(endpoint) == 0 ? host_unix_next_size(endpoint) : -1;
    tables_unlock();
    return from_host >= 0 ? from_host : header.size;
}

static long take_record(struct record_call *call) {
    uint32_t endpoint = call->endpoint;
    struct transfer *transfer = call->transfer;
    struct record_header header;
    struct envelope *envelope = transfer->envelope;
    peek_header(endpoint, &header);
    call->is_from_resolver = header.origin.source.port == DNS_PORT;
    long taken = ring_drain(endpoint, sizeof header, header.size, transfer);
    if (envelope) {
        envelope->origin = header.origin;
        envelope->result_flags |= taken < header.size ? MSG_TRUNC : 0;
    }
    if (!(transfer->flags & MSG_PEEK)) {
        rights_deliver(endpoint, sizeof header + header.size, transfer);
        ring_consume(endpoint, sizeof header + header.size, &current_thread()->wakeups);
    }
    return taken >= 0 && transfer->flags & MSG_TRUNC ? header.size : taken;
}

static bool has_received_all(uint32_t endpoint) {
    uint32_t state = end_state(endpoint);
    return own_side_has(state, endpoint, SIDE_SHUT_READ) ||
           (socket_at(endpoint)->settings.type == SOCK_SEQPACKET &&
            other_side_has(state, endpoint, SIDE_SHUT_WRITE));
}

static long try_receive(void *context) {
    struct record_call *call = context;
    if (end_is_switched(call->endpoint)) {
        return -ERESTARTNOINTR; /* Another thread has sent its first datagram. */
    }
    tables_lock();
    long result = -socket_take_error(call->endpoint);
    if (result == 0 && ring_used(call->endpoint) > 0) {
        result = take_record(call);
    } else if (result == 0 && host_unix_next_size(call->endpoint) >= 0) {
        result = host_unix_receive(call->endpoint, call->transfer);
    } else if (result == 0 && !has_received_all(call->endpoint)) {
        result = -EAGAIN;
    }
    tables_unlock();
    return result;
}

long record_put_prefixed(uint32_t receiver, const struct origin *origin, const void *prefix,
                         uint32_t prefix_size, struct transfer *transfer) {
    struct record_header header = {.size = prefix_size + (uint32_t)transfer->left,
                                   .origin = *origin};
    if (socket_at(receiver)->settings.changed_options && socket_wants_times(socket_at(receiver))) {
        header.origin.time = clock_now(CLOCK_REALTIME);
    }
    uint32_t size = sizeof header + header.size;
    struct transfer front = {.current = {(guest_ptr)&header, sizeof header},
                             .next = &(struct segment){(guest_ptr)prefix, prefix_size},
                             .left = sizeof header + prefix_size};
    if (!end_has_space(peer_of(receiver), RING_SIZE, size)) {
        return -EAGAIN;
    }
    ring_fill(receiver, RING_SIZE, 0, &front);
    long filled = ring_fill(receiver, RING_SIZE, sizeof header + prefix_size, transfer);
    long result = filled == header.size - prefix_size ? 0 : -EFAULT;
    result = result < 0 ? result : rights_attach(receiver, size, transfer);
    if (result == 0) {
        ring_publish(receiver, size, &current_thread()->wakeups);
    }
    return result < 0 ? result : header.size;
}

long record_put(uint32_t receiver, const struct origin *origin, struct transfer *transfer) {
    return record_put_prefixed(receiver, origin, NULL, 0, transfer);
}

/* Returns the endpoint that a Unix socket sends to, or why there is none. */
static long find_unix_receiver(uint32_t endpoint, struct transfer *transfer) {
    const struct socket *socket = socket_at(endpoint);
    const struct envelope *envelope = transfer->envelope;
    uint32_t state = end_state(endpoint);
    bool is_addressed = envelope && envelope->is_addressed && socket->settings.type == SOCK_DGRAM;
    if (socket->state == SOCKET_CONNECTED && !is_addressed) {
        if (socket->settings.type == SOCK_DGRAM && other_side_has(state, endpoint, SIDE_CLOSED)) {
            return -ECONNREFUSED;
        }
        return other_side_has(state, endpoint, SIDE_CLOSED | SIDE_SHUT_READ)
                   ? -EPIPE
                   : (long)peer_of(endpoint);
    }
    if (!is_addressed && socket->peer_name.size == 0) {
        return -ENOTCONN;
    }
    return socket_find_unix(is_addressed ? &envelope->name : &socket->peer_name, SOCK_DGRAM);
}

static long send_locked(struct record_call *call) {
    const struct socket *socket = socket_at(call->endpoint);
    if (own_side_has(end_state(call->endpoint), call->endpoint, SIDE_SHUT_WRITE)) {
        return -EPIPE;
    }
    long receiver = find_unix_receiver(call->endpoint, call->transfer);
    if (receiver < 0) {
        return receiver;
    }
    call->waits_on = peer_of((uint32_t)receiver);
    return record_put((uint32_t)receiver,
                      &(struct origin){.pid = current_process()->pid, .name = socket->name},
                      call->transfer);
}

static long try_send(void *context) {
    tables_lock();
    long result = send_locked(context);
    tables_unlock();
    return result;
}

long record_receive(const struct description *description, struct transfer *transfer) {
    struct record_call call = {.endpoint = description->endpoint, .transfer = transfer};
    const struct socket *socket = socket_at(call.endpoint);
    if (socket->settings.type == SOCK_SEQPACKET && socket->state != SOCKET_CONNECTED) {
        return -ENOTCONN;
    }
    if (is_switched(description)) {
        return switched_receive_datagram(description, transfer);
    }
    long result = attempt_or_wait(description, transfer->flags, socket->settings.receive_timeout,
                                  try_receive, &call);
    if (call.is_from_resolver) {
        wait_for_reports(); /* The name may have been refused. */
    }
    return result;
}

long record_send(const struct description *description, struct transfer *transfer) {
    struct record_call call = {.endpoint = description->endpoint, .transfer = transfer};
    const struct socket *socket = socket_at(call.endpoint);
    if (transfer->flags & MSG_OOB) {
        return -EOPNOTSUPP;
    }
    if (socket_is_ping(socket)) {
        return ping_send(call.endpoint, transfer);
    }
    if (socket->settings.family != AF_UNIX) {
        return socket_is_udp(socket) ? udp_send(description, transfer)
                                     : netlink_send(call.endpoint, transfer);
    }
    if (transfer->left > LARGEST_UNIX_DATAGRAM) {
        return -EMSGSIZE;
    }
    long result = try_send(&call);
    if (result == -ECONNREFUSED && socket->settings.type == SOCK_DGRAM) {
        return host_unix_send(description, transfer);
    }
    if (result == -EAGAIN && may_wait(description, transfer->flags)) {
        result = retry_when_raised(call.waits_on, socket->settings.send_timeout, try_send, &call);
    }
    return result;
}

uint32_t datagram_poll(uint32_t endpoint, uint32_t wanted) {
    const struct socket *socket = socket_at(endpoint);
    bool is_paired = socket->state == SOCKET_CONNECTED && wanted & POLLOUT &&
                     !other_side_has(end_state(endpoint), endpoint, SIDE_CLOSED);
    uint32_t events = !is_paired || end_has_space(endpoint, RING_SIZE, RING_SIZE / 8) ? POLLOUT : 0;
    events |= has_received_all(endpoint) ? POLLIN | POLLRDHUP : 0;
    events |= ring_used(endpoint) > 0 || host_unix_next_size(endpoint) >= 0 ? POLLIN : 0;
    return events | (socket->datagram_error ? POLLERR : 0);
}
