#include "net/bound_sockets.h"

#include "ipc/packet_channel.h"
#include "lib/network/acceptor.h"
#include "lib/network/backend.h"
#include "lib/service/service.h"
#include "net/accepting.h"
#include "net/host_sockets.h"
#include "net/packet_channel.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_BOUND_SOCKETS = 1024,
    RETRY_MILLIS = 20, /* when descriptors or room have run out */
};

static struct bound_socket {
    struct offered_socket host; /* Its type is 0 if the slot is free. */
    bool is_ready;
    uint32_t endpoint; /* the guest's */
    uint32_t generation;
    struct peer_request name;
} sockets[MAX_BOUND_SOCKETS];

static uint32_t extent;
static struct identity own;

void bound_sockets_setup(void) {
    own = (struct identity){geteuid(), getegid()};
}

static void tell_guest(uint32_t endpoint, uint32_t generation, uint32_t bits) {
    channel_mark(endpoint, generation, bits);
    endpoint_raise(endpoint, &net_wakeups);
}

static bool is_served(uint32_t endpoint) {
    for (uint32_t slot = 0; slot < extent; slot++) {
        if (sockets[slot].host.type && sockets[slot].endpoint == endpoint) {
            return true;
        }
    }
    return false;
}

static int start(const struct bound_socket *socket) {
    uint32_t slot = 0;
    while (slot < MAX_BOUND_SOCKETS && sockets[slot].host.type) {
        slot++;
    }
    if (slot == MAX_BOUND_SOCKETS || !socket->host.type) {
        return -ENOBUFS;
    }
    if (socket->host.type == SOCK_STREAM && listen(socket->host.fd, SOMAXCONN) < 0) {
        return -errno;
    }
    int error = events_control(EPOLL_CTL_ADD, socket->host.fd, EPOLLIN | EPOLLET,
                               (struct event_tag){NET_EVENT_BOUND_SOCKET, slot});
    if (!error) {
        sockets[slot] = *socket;
        extent = MAX(extent, slot + 1);
    }
    return error;
}

void bound_socket_open(uint32_t channel, uint32_t generation, const struct peer_request *name) {
    if (is_served(2 * channel)) {
        return;
    }
    struct bound_socket socket = {.host = host_socket_take_bound(channel),
                                  .endpoint = 2 * channel,
                                  .generation = generation,
                                  .name = *name};
    int error = start(&socket);
    if (error && socket.host.type) {
        close(socket.host.fd);
    }
    shared->dials[channel].error = -error;
    tell_guest(socket.endpoint, generation, error ? CHANNEL_RELEASED : CHANNEL_ESTABLISHED);
}

void bound_socket_note_ready(uint32_t slot) {
    sockets[slot % MAX_BOUND_SOCKETS].is_ready = true;
}

static void release(struct bound_socket *socket) {
    close(socket->host.fd);
    socket->host.type = 0;
    tell_guest(socket->endpoint, socket->generation, CHANNEL_RELEASED);
}

void bound_sockets_sweep(void) {
    for (struct bound_socket *socket = sockets; socket < sockets + extent; socket++) {
        if (socket->host.type && atomic_load(channel_state(socket->endpoint)) &
                                     side_bits(socket->endpoint, SIDE_CLOSED)) {
            release(socket);
        }
    }
}

void bound_sockets_close(void) {
    for (struct bound_socket *socket = sockets; socket < sockets + extent; socket++) {
        if (socket->host.type) {
            release(socket);
        }
    }
}

/*
 * Servers let a client in by its user. So it appears as the owner of its files would, except that
 * an ordinary user's sandbox, which cannot tell the others apart, sees them as nobody and not root.
 */
static uint32_t shown_id(uint32_t id, uint32_t own_id, uint32_t shown_for_own) {
    if (own.uid == 0) {
        return id;
    }
    return id == own_id && id != NOBODY_ID ? shown_for_own : NOBODY_ID;
}

struct identity bound_socket_identify_client(int fd) {
    struct ucred client;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &client, &(socklen_t){sizeof client}) < 0) {
        return (struct identity){NOBODY_ID, NOBODY_ID};
    }
    struct identity usual = plan->identities.count > 0 ? plan->identities.list[0] : own;
    return (struct identity){shown_id(client.uid, own.uid, usual.uid),
                             shown_id(client.gid, own.gid, usual.gid)};
}

/* Without room it gives -EBUSY, and the guest wakes net when it next takes a datagram. */
static int take_datagram(const struct bound_socket *socket) {
    static char bytes[LARGEST_UNIX_DATAGRAM + 1];
    uint32_t ring = peer_of(socket->endpoint);
    uint32_t size;
    if (ring_used(ring) + sizeof size + sizeof bytes > RING_SIZE) {
        return -EBUSY;
    }
    long received = read(socket->host.fd, bytes, sizeof bytes);
    if (received < 0) {
        return -errno;
    }
    size = (uint32_t)received;
    if (size <= LARGEST_UNIX_DATAGRAM && ring_copy_in(ring, 0, &size, sizeof size) &&
        ring_copy_in(ring, sizeof size, bytes, size)) {
        ring_publish(ring, sizeof size + size, &net_wakeups);
        endpoint_raise(socket->endpoint, &net_wakeups);
    }
    return 0;
}

static int serve(struct bound_socket *socket) {
    for (int turn = 0; turn < ACCEPTS_PER_TURN; turn++) {
        int error = socket->host.type == SOCK_STREAM
                        ? connection_accept_host_client(socket->host.fd, &socket->name)
                        : take_datagram(socket);
        socket->is_ready = error != -EAGAIN;
        if (error == -EAGAIN || error == -EBUSY) {
            return -1;
        }
        if (error && error != -ECONNABORTED) {
            return RETRY_MILLIS;
        }
    }
    return 0;
}

int bound_sockets_serve(void) {
    int soonest = -1;
    bound_sockets_sweep();
    for (struct bound_socket *socket = sockets; socket < sockets + extent; socket++) {
        if (socket->host.type && socket->is_ready) {
            soonest = events_sooner(soonest, serve(socket));
        }
    }
    return soonest;
}
