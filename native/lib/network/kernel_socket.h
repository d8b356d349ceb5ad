/* Small operations on a socket of the host's kernel. They return a value or -errno. */
#pragma once

#include "lib/network/host_address.h"

/* Makes a non-blocking socket. Fails with -ENETUNREACH if the kernel lacks the family. */
int socket_open(const struct address *peer, int type);

/* So does this. The peer of a Unix socket is the wildcard. */
int socket_accept(int listener, struct address *peer);

int socket_set(int socket, int level, int option, int value);
int socket_disconnect(int socket);

/*
 * Sets up a TCP socket whose bytes are relayed, or a listener, whose connections inherit it. The
 * workload's own options stop at the relay.
 */
void socket_tune_for_relay(int socket);

/* Decides whether closing a TCP socket, or dying with it, resets its connection. */
void socket_reset_on_close(int socket, bool resets);
