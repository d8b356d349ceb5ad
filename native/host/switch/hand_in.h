/* `mode: switch`, which replaces a socket of the workload's with one of the host's. */
#pragma once

#include "host/switch/call.h"
#include "host/switch/sockets.h"

void options_setup(void);

/* Returns a non-blocking TCP socket in the namespace, with the options that were set on `old`. */
int options_make_like(const struct guest_socket *old, enum netns netns);

void swap_setup(void);

/* Puts `fresh` wherever the caller's process has `old`. */
int swap_socket(const struct call *call, int old, int fresh);

/* Whether the epoll set, which is ours, still has what it was given under this number. */
bool swap_set_has(int set, int number);

/* What getsockname and getpeername are to say of a connection that we have made. */
void names_remember(int socket, const struct address *own, const struct address *peer);

/* Returns 0 if the socket now listens on the host, 1 if it is to stay inside, or -errno. */
int listener_hand_in(const struct call *call, const struct guest_socket *socket);
void listeners_handle_client(uint32_t index);

/* Frees the port inside if the workload has closed the listeners that it was handed for it. */
void listeners_sweep(uint16_t port);

/* The address that the workload has bound for a listener that is handed in, or NULL. */
const struct address *listener_name(int socket);
