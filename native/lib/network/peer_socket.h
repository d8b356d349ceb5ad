/*
 * The trusted side's end of one stream that crosses the sandbox's boundary. Net, the carrier and
 * the host engine's broker all move their bytes through it, so a connection ends alike in each.
 *
 * A stream must never look whole when it was cut short. Every socket is therefore set up so that
 * losing it aborts the connection, whether this process closes it, exits or is killed. Only
 * `peer_socket_end` gives the peer an orderly end.
 */
#pragma once

#include "lib/network/door_frames.h"

struct site_check;

enum peer_kind {
    PEER_TCP,
    PEER_DOOR, /* a Unix socket to another sandbox, which carries door_frames.h */
    PEER_UNIX, /* a Unix socket of the host, which has no way to say "aborted" */
};

struct peer_socket {
    int id; /* the backend's, or negative if there is no socket */
    enum peer_kind kind;
    bool readable;
    bool writable;
    bool hung_up; /* so a short read does not mean that there is nothing more to learn */
    bool has_had_urgent_data; /* A read stops short at such a byte, whatever follows it. */
    /*
     * Why nothing more can be sent, or 0. After -EPIPE the peer's own stream is whole, and still
     * ends in order. After any other error, receiving gives what has arrived and then that error.
     */
    int error;
    struct door_frames frames;
    struct site_check *site_check; /* NULL unless what is sent must name an allowed site */
};

/* Takes the socket's epoll events. */
void peer_socket_note_events(struct peer_socket *socket, uint32_t events);

/* Records a failure, unless there has been one. */
void peer_socket_fail(struct peer_socket *socket, int error);

/* Returns the count, 0 at an orderly end, -EAGAIN, or the error that aborted the stream. */
long peer_socket_receive(struct peer_socket *socket, struct span space);

/* Returns how much was taken. If that is not all, `writable` is cleared or `error` is set. */
size_t peer_socket_send(struct peer_socket *socket, struct span data);

/*
 * Says that everything has been sent. If the socket is about to be closed, the close tells the
 * peer. Returns false if it must be called again once the socket is writable.
 */
bool peer_socket_end(struct peer_socket *socket, bool closes_next);

/* The peer is left to read the rest only if `in_order`, which needs `peer_socket_end` first. */
void peer_socket_close(struct peer_socket *socket, bool in_order);
