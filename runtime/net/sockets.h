/*
 * Stream sockets. Each has its own channel from the start, so epoll registrations made before a
 * connect stay good. Connecting on the private loopback queues the channel's other end on the
 * listener, without any service. Clients of a published port arrive on channels that net owns.
 */
#pragma once

#include "files/ends.h"
#include "net/socket_addresses.h"

#include <sys/socket.h>

static inline struct socket *socket_at(uint32_t endpoint) {
    return &end_at(endpoint)->socket;
}

/* An option's value, whether or not the program has set it. */
int socket_option(const struct socket *socket, int level, int name);

/* Takes the error that a call should report once, or 0. */
int socket_take_error(uint32_t endpoint);

bool listener_has_client(uint32_t listener);

/* The socket's state, once it has taken note of how a connect through net has gone. */
enum socket_state socket_settle(uint32_t endpoint);

/* 0 once no connect is under way. Waits for that if the description and MSG_ flags allow. */
long socket_await_connection(const struct description *description, int flags);

/* For datagram sockets. The target is NULL for the one that it is connected to. */
long resolver_socket_send(uint32_t endpoint, struct transfer *transfer,
                          const struct address *target);
long resolver_socket_receive(const struct description *description, struct transfer *transfer);
long resolver_socket_next_size(uint32_t endpoint);

/* Everything below needs the tables' lock. */

/* A port of 0 picks a free one. */
long socket_bind(uint32_t endpoint, struct address address);
long socket_listen(uint32_t endpoint);
void socket_stop_listening(uint32_t endpoint);

/* Connects to the socket's peer on the loopback. Returns false if nothing listens there. */
bool socket_connect(uint32_t endpoint);

/* Gives the other end of a socket's channel to net, which connects it. */
void socket_dial(uint32_t endpoint, struct address peer, bool is_resolver);

/* Puts the other end of a socket's channel into use, connected to it. */
void socket_make_peer(uint32_t endpoint, const struct socket_settings *settings);

/* Returns a client's endpoint, which nothing names yet, or 0. */
uint32_t listener_take_client(uint32_t listener);

/* Unbinds a socket that is closing, and returns the state bits to close its channel with. */
uint32_t socket_closing(uint32_t endpoint);

/* For recovery. */
void socket_forget_chains(uint32_t endpoint);
void socket_restore_chains(uint32_t endpoint);

/* 0 if a held description is a socket, or else the error that socket calls give. */
static inline long check_socket(const struct description *description) {
    if (!description) {
        return -EBADF;
    }
    return description->kind == KIND_SOCKET ? 0 : -ENOTSOCK;
}
