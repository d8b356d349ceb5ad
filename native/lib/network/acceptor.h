/*
 * The accept loop, for the published TCP ports and the peer socket. An acceptor's index is that of
 * its port in the plan. Ports listen from launch, so a client that comes before the workload
 * listens is left in the host's backlog for a while.
 *
 * In a composition the supervisor holds the ports and one peer socket, and all replicas of a
 * workload accept from them. It says in the outcome's `clients` whether this one takes any.
 */
#pragma once

#include "lib/plan/plan.h"

enum {
    PEER_ACCEPTOR = MAX_PUBLISHED,
    SHARED_PEER_ACCEPTOR,
    ACCEPTS_PER_TURN = 32,
};

/*
 * Accepts one client. Returns 0 or -errno. With -EBUSY the caller has no room, and knows when to
 * serve the acceptor again.
 */
typedef int client_taker(uint32_t index, int listener);

/* Takes a bound socket, or -1. Its clients come as NET_EVENT_CLIENT `index`. */
void acceptor_open(uint32_t index, int bound_socket);
void acceptor_close(uint32_t index);
void acceptors_close(void);

void acceptor_note_clients(uint32_t index);

/* Takes the clients that wait. Returns the milliseconds until it must run again, or -1. */
int acceptor_serve(uint32_t index, bool workload_has_listened, client_taker *take);
