/*
 * The net service bridges rings in shared memory to connections outside. It has one thread and
 * never waits on a single connection. The guest names no address: ports were bound by the launcher.
 */
#pragma once

#include "ipc/channel.h"

enum net_event {
    NET_EVENT_WAKE,
    NET_EVENT_GUEST_ENDED,
    NET_EVENT_CLIENT,
    NET_EVENT_CONNECTION,
};

/* Collected during one turn of the loop and delivered at its end. */
extern struct wakeups net_wakeups;

/* ---- The backend, which carries the bytes. Calls return a count or -errno, and never block. ----
 */

/* Returns the new connection's identifier; its readiness comes as NET_EVENT_CONNECTION `index`. */
int backend_accept(int listener, uint32_t index, struct address *peer);
long backend_receive(int connection, struct span space);
long backend_send(int connection, struct span data);
void backend_finish_sending(int connection);
void backend_close(int connection);

/* ---- Connections ---- */

/* Takes one client and fills in the arrival. Returns 0 or -errno. */
int connection_accept(int listener, struct arrival *arrival);

/* Closes the guest's side of a connection that no guest will accept. */
void connection_abandon(const struct arrival *arrival);

void connection_handle_events(uint32_t index, uint32_t events);

/* Serves every connection whose rings the guest has changed. */
void connections_serve_guest(void);

/* From now on, connections only deliver what the guest wrote and then close. */
void connections_end_guest(void);
uint32_t connections_open(void);

/* ---- Published ports ---- */

void ports_setup(const int *listeners);
void ports_handle_client(uint32_t index);

/* Moves clients to the guest. Returns the milliseconds until it must run again, or -1. */
int ports_serve(void);
