#include "net/host_unix.h"

#include "process/credentials.h"
#include "requests.h"
#include "text.h"
#include "wait.h"

enum {
    UNKNOWN_SENDER = -1,
    SHORTEST_PAUSE_NANOS = 100 * 1000,
    LONGEST_PAUSE_NANOS = 50 * 1000 * 1000,
};

static long look_for_answer(void *context) {
    uint32_t endpoint = *(uint32_t *)context;
    return end_state(endpoint) & (CHANNEL_ESTABLISHED | CHANNEL_RELEASED) ? 0 : -EAGAIN;
}

/* Net answers at once. A signal waits for that, or the restarted call would do its work twice. */
static long await_answer(uint32_t endpoint) {
    while (retry_when_raised(endpoint, 0, look_for_answer, &endpoint) < 0) {
        nap(SHORTEST_PAUSE_NANOS);
    }
    return end_state(endpoint) & CHANNEL_ESTABLISHED ? 0 : -shared->dials[endpoint / 2].error;
}

long host_unix_open(uint32_t endpoint) {
    const struct socket *socket = socket_at(endpoint);
    if (!socket->is_bound_on_host) {
        return 0;
    }
    tables_lock();
    if (!is_with_net(end_state(endpoint))) {
        socket_dial(endpoint, &(struct dial){.kind = DIAL_BOUND_SOCKET,
                                             .request = unix_name_request(&socket->name)});
    }
    tables_unlock();
    return await_answer(endpoint);
}

/*
 * Sends to the socket of that name, or without one to the socket that was offered for the sender.
 * Without a datagram it only asks whether one could be sent.
 */
static long ask_net(uint32_t sender, const struct unix_name *name,
                    const struct transfer *datagram) {
    tables_lock();
    AUTO_RELEASE struct description *carrier = socket_create(AF_UNIX, SOCK_DGRAM, 0);
    tables_unlock();
    long result = carrier ? 0 : -ENOBUFS;
    result = result == 0 && name ? unix_name_offer(name, carrier->endpoint) : result;
    if (result < 0) {
        return result;
    }
    if (datagram && datagram->envelope && datagram->envelope->rights_count > 0) {
        return unsupported("passing descriptors out of the sandbox (SCM_RIGHTS)", -EOPNOTSUPP);
    }
    struct transfer copy = datagram ? *datagram : (struct transfer){0};
    if (end_send(carrier->endpoint, &copy, RING_SIZE, 0) < 0 || copy.left > 0) {
        return -EFAULT;
    }
    tables_lock();
    socket_dial(carrier->endpoint,
                &(struct dial){.kind = datagram ? DIAL_HOST_DATAGRAM : DIAL_HOST_DATAGRAM_CHECK,
                               .offered_for = (name ? carrier->endpoint : sender) / 2});
    tables_unlock();
    return await_answer(carrier->endpoint);
}

/* Net keeps the offer, so the connection outlasts a change of directory, root or user. */
long host_unix_connect(uint32_t endpoint, const struct unix_name *name) {
    long result = ask_net(endpoint, name, NULL);
    result = result < 0 ? result : unix_name_offer(name, endpoint);
    if (result == 0) {
        struct socket *socket = socket_at(endpoint);
        tables_lock();
        socket->peer_name = *name;
        socket->leaves_sandbox = true;
        socket->state = SOCKET_UNCONNECTED;
        tables_unlock();
    }
    return result;
}

/* Nothing tells the sandbox when a full socket of the host's has room again, so it tries anew. */
static long send_when_there_is_room(uint32_t endpoint, const struct unix_name *name,
                                    const struct transfer *transfer) {
    int64_t timeout = socket_at(endpoint)->settings.send_timeout;
    int64_t deadline = timeout ? deadline_after(timeout) : NO_DEADLINE;
    long result = -EAGAIN;
    for (size_t pause = SHORTEST_PAUSE_NANOS;
         result == -EAGAIN && (!timeout || time_until(deadline) > 0);
         pause = smaller(2 * pause, LONGEST_PAUSE_NANOS)) {
        if (sleep_until(CLOCK_MONOTONIC, deadline_after((int64_t)pause)) == -EINTR) {
            return timeout ? -EINTR : -ERESTARTSYS;
        }
        result = ask_net(endpoint, name, transfer);
    }
    return result;
}

long host_unix_send(const struct description *description, struct transfer *transfer) {
    uint32_t endpoint = description->endpoint;
    const struct envelope *envelope = transfer->envelope;
    const struct unix_name *name = envelope && envelope->is_addressed ? &envelope->name : NULL;
    if (!name && !socket_at(endpoint)->leaves_sandbox) {
        return -ECONNREFUSED;
    }
    long result = ask_net(endpoint, name, transfer);
    if (result == -EAGAIN && may_wait(description, transfer->flags)) {
        result = send_when_there_is_room(endpoint, name, transfer);
    }
    long size = (long)transfer->left;
    if (result == 0) {
        transfer_advance(transfer, transfer->left);
    }
    return result < 0 ? result : size;
}

long host_unix_next_size(uint32_t endpoint) {
    const struct socket *socket = socket_at(endpoint);
    uint32_t size;
    bool has_one = socket->is_bound_on_host && socket->settings.type == SOCK_DGRAM &&
                   ring_copy_out(peer_of(endpoint), 0, &size, sizeof size);
    return has_one ? (long)size : -1;
}

long host_unix_receive(uint32_t endpoint, struct transfer *transfer) {
    uint32_t ring = peer_of(endpoint);
    uint32_t size = (uint32_t)host_unix_next_size(endpoint);
    long taken = ring_drain(ring, sizeof size, size, transfer);
    if (transfer->envelope) {
        transfer->envelope->origin =
            (struct origin){.pid = UNKNOWN_SENDER, .time = clock_now(CLOCK_REALTIME)};
        transfer->envelope->result_flags |= taken < size ? MSG_TRUNC : 0;
    }
    if (!(transfer->flags & MSG_PEEK)) {
        ring_consume(ring, sizeof size + size, &current_thread()->wakeups);
        endpoint_raise(ring, &current_thread()->wakeups);
    }
    return taken >= 0 && transfer->flags & MSG_TRUNC ? size : taken;
}

struct ucred socket_peer_credentials(const struct socket *socket, int sender) {
    if (sender == UNKNOWN_SENDER) {
        return (struct ucred){0, NOBODY_ID, NOBODY_ID};
    }
    if (socket->is_from_host) {
        return (struct ucred){0, socket->host_client.uid, socket->host_client.gid};
    }
    return credentials_for_socket(sender ? sender : socket->peer_pid);
}
