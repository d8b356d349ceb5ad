/*
 * `mode: switch`: net connects TCP and UDP sockets and accepts TCP clients, and hands the sockets
 * in.
 *
 * Only a connected socket goes in, and the guest's filter has no call that could aim it elsewhere.
 * Net keeps its own descriptor, with which it ends the connection whatever copies the guest has.
 */
#pragma once

#include "lib/plan/plan.h"

#include <stdbool.h>
#include <stdint.h>

/* `queue` is net's end of the guest's socket queue, or -1 in any other mode. */
void switch_setup(int queue);
bool switch_is_on(void);

/* As backend_connect, but net hears of the socket only while it is connecting. */
int switch_connect(int socket, const struct address *peer, uint32_t index);

/* The guest asks again for a socket that did not fit in the queue. */
void switch_hand_in(int socket, uint32_t endpoint, uint32_t generation);

/* Has the socket's changes come as NET_EVENT_CONNECTION `index`, until switch_ignore_edges. */
void switch_watch_edges(int socket, uint32_t index);
void switch_ignore_edges(int socket);

/* Each ends the connection. The first does so as the last close would. */
void switch_finish(int socket);
void switch_reset(int socket, bool is_outgoing);
void switch_silence_datagrams(int socket, const struct address *peer);
