/*
 * A relay's socket, with what is known of its readiness and of how its stream has ended.
 *
 * A stream must never look whole when it was cut short. Every socket is therefore set up so that
 * losing it aborts the connection, whether this process closes it, exits or is killed. Only
 * `relay_socket_end` gives the peer an orderly end.
 */
#pragma once

#include "lib/network/peer_frames.h"

struct site_check;

enum relay_socket_kind {
    RELAY_SOCKET_TCP,
    RELAY_SOCKET_PEER, /* a Unix socket to another sandbox, which carries peer_frames.h */
    RELAY_SOCKET_UNIX, /* a Unix socket of the host, which has no way to say "aborted" */
};

struct relay_socket {
    int id; /* the backend's, or negative if there is no socket */
    enum relay_socket_kind kind;
    bool readable;
    bool writable;
    bool hung_up; /* so a short read does not mean that there is nothing more to learn */
    bool has_had_urgent_data; /* A read stops short at such a byte, whatever follows it. */
    /*
     * Why nothing more can be sent, or 0. After -EPIPE the peer's own stream is whole, and still
     * ends in order. After any other error, receiving gives what has arrived and then that error.
     */
    int error;
    struct peer_frames frames;
    struct site_check *site_check; /* NULL unless what is sent must name an allowed site */
};

/* Takes the socket's epoll events. */
void relay_socket_note_events(struct relay_socket *socket, uint32_t events);

/* Records a failure, unless there has been one. */
void relay_socket_fail(struct relay_socket *socket, int error);

/* Returns the count, 0 at an orderly end, -EAGAIN, or the error that aborted the stream. */
long relay_socket_receive(struct relay_socket *socket, struct span space);

/* Returns how much was taken. If that is not all, `writable` is cleared or `error` is set. */
size_t relay_socket_send(struct relay_socket *socket, struct span data);

/*
 * Says that everything has been sent. If the socket is about to be closed, the close tells the
 * peer. Returns false if it must be called again once the socket is writable.
 */
bool relay_socket_end(struct relay_socket *socket, bool closes_next);

/* The peer is left to read the rest only if `in_order`, which needs `relay_socket_end` first. */
void relay_socket_close(struct relay_socket *socket, bool in_order);
