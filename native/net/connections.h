/* The guest's connections to the outside, each a relay whose inner end is a channel. */
#pragma once

#include "ipc/shared.h"

void connections_setup(void);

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

void connection_handle_events(uint32_t index, uint32_t events);

/* Serves every connection whose rings the guest has changed. */
void connections_serve_guest(void);

/* Under `mode: switch`, answers a guest process that has no descriptor for a connection. */
void connections_hand_in_wanted(void);

/* Resets the outgoing connections, and closes the flows, that the rules no longer allow. */
void connections_revise(void);

/* From now on, connections only deliver what the guest wrote, and then close. */
void connections_end_guest(void);
