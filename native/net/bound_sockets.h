/*
 * The Unix sockets that fs has bound on the host for the guest. Each lasts as long as the channel
 * of the guest's own socket. A listener's clients become connections, which the housekeeper queues
 * on that socket. Datagrams go into the channel's odd ring, each after its size as a uint32_t.
 */
#pragma once

#include "ipc/channel.h"

/* For set-up. */
void bound_sockets_setup(void);

/*
 * Starts serving the socket that fs has offered for the channel, unless that is done already, and
 * answers the dial. `name` is the guest's, and only goes back to it.
 */
void bound_socket_open(uint32_t channel, uint32_t generation, const struct peer_request *name);

/* Who a client that has just been accepted is to the guest. */
struct identity bound_socket_identify_client(int fd);

void bound_socket_note_ready(uint32_t slot);

/* Returns the milliseconds until it must run again, or -1. */
int bound_sockets_serve(void);

/* Closes those that the guest has closed. */
void bound_sockets_sweep(void);

void bound_sockets_close(void);
