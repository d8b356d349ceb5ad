#include "lib/network/relay_socket.h"

#include "lib/network/backend.h"
#include "lib/network/sites/site_check.h"

#include <errno.h>

void relay_socket_note_events(struct relay_socket *socket, uint32_t events) {
    socket->hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    socket->has_had_urgent_data |= (events & EPOLLPRI) != 0;
    socket->readable |= (events & EPOLLIN) || socket->hung_up;
    socket->writable |= (events & (EPOLLOUT | EPOLLHUP | EPOLLERR)) != 0;
}

void relay_socket_fail(struct relay_socket *socket, int error) {
    if (!socket->error) {
        socket->error = error;
        socket->readable = true;
        socket->hung_up = true;
    }
}

static bool was_aborted(const struct relay_socket *socket) {
    return socket->error && socket->error != -EPIPE;
}

/* Whether more may be waiting, after a read that has brought `size` bytes. */
static bool may_have_more(const struct relay_socket *socket, size_t size, size_t room) {
    switch (socket->kind) {
    case RELAY_SOCKET_PEER:
        return socket->frames.may_have_more;
    case RELAY_SOCKET_UNIX:
        return true; /* A read stops short at descriptors, which the kernel then closes. */
    default:
        return size == room || socket->has_had_urgent_data;
    }
}

long relay_socket_receive(struct relay_socket *socket, struct span space) {
    if (socket->error == -EACCES) {
        return socket->error; /* The site check has refused it. */
    }
    long size = socket->kind == RELAY_SOCKET_PEER
                    ? peer_frames_receive(&socket->frames, socket->id, space)
                    : backend_receive(socket->id, space);
    if (size > 0) {
        socket->readable = socket->hung_up || may_have_more(socket, (size_t)size, space.size);
        return size;
    }
    /* Linux reports a reset once, and after that a read cannot tell it from an orderly end. */
    if ((size == 0 || size == -EAGAIN) && was_aborted(socket)) {
        return socket->error;
    }
    if (size == -EAGAIN) {
        socket->readable = false;
    } else if (size < 0) {
        socket->error = (int)size;
    }
    return size;
}

static long send_once(struct relay_socket *socket, struct span data) {
    if (socket->kind == RELAY_SOCKET_PEER) {
        return peer_frames_send(&socket->frames, socket->id, data);
    }
    if (socket->site_check && !site_check_is_over(socket->site_check)) {
        return site_check_send(socket->site_check, socket->id, data);
    }
    return backend_send(socket->id, data);
}

static void note_send_error(struct relay_socket *socket, long result) {
    if (result == -EAGAIN) {
        socket->writable = false;
    } else if (result < 0) {
        relay_socket_fail(socket, (int)result);
    }
}

size_t relay_socket_send(struct relay_socket *socket, struct span data) {
    size_t done = 0;
    while (done < data.size && socket->writable && !socket->error) {
        long size = send_once(socket, (struct span){data.bytes + done, data.size - done});
        note_send_error(socket, size);
        done += size > 0 ? (size_t)size : 0;
    }
    return done;
}

bool relay_socket_end(struct relay_socket *socket, bool closes_next) {
    if (socket->kind == RELAY_SOCKET_PEER) {
        int result = peer_frames_end(&socket->frames, socket->id);
        note_send_error(socket, result);
        return result != -EAGAIN;
    }
    if (socket->site_check && !site_check_end(socket->site_check)) {
        relay_socket_fail(socket, -EACCES);
    } else if (!closes_next) {
        backend_finish_sending(socket->id);
    }
    return true;
}

void relay_socket_close(struct relay_socket *socket, bool in_order) {
    if (socket->id < 0) {
        return;
    }
    if (in_order && socket->kind == RELAY_SOCKET_TCP && !was_aborted(socket)) {
        backend_close_in_order(socket->id);
    } else {
        backend_close(socket->id);
    }
    *socket = (struct relay_socket){.id = -1};
}
