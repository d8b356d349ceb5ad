/* Takes clients from outside, and leads each to the guest's listener. */
#pragma once

#include "ipc/shared.h"

struct connection;

/*
 * Takes one client and fills in the arrival. Returns 0 or -errno. One that the guest does not
 * expect, as it has no listener, is never switched, so that it can be reset at once.
 */
int connection_accept(int listener, bool is_expected, struct arrival *arrival);

/*
 * For the peer socket. The dialling sandbox's rules decide who may connect, and the directory's
 * mode keeps everyone else out, so this side admits every client.
 */
int connection_accept_peer(uint32_t acceptor, int listener);

/* Takes one client of a socket that is bound on the host, for the guest's socket of that name. */
int connection_accept_host_client(int listener, const struct peer_request *name);

/* Resets a connection that no guest will accept. */
void connection_abandon(const struct arrival *arrival);

/* For a connection that awaits its request or the guest. */
void accepting_continue(struct connection *connection, uint32_t guest_state, bool closed);
