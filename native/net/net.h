/*
 * The net service bridges rings in shared memory to connections outside. It has one thread and
 * never waits on a single connection. Published ports were bound by the launcher, and net
 * connects only with its own copy of an address that it has checked.
 */
#pragma once

#include "lib/network/backend.h"

/* Collected during one turn of the loop and delivered at its end. */
extern struct wakeups net_wakeups;

/* Starts lwIP, and returns its backend. See optional/stack/ and without_stack.c. */
const struct net_backend *stack_start(const struct net_setup *setup);

/* ---- Connections ---- */

/*
 * Takes one client and fills in the arrival. Returns 0 or -errno. One that the guest does not
 * expect, as it has no listener, is never switched, so that it can be reset at once.
 */
int connection_accept(int listener, bool is_expected, struct arrival *arrival);

int connection_accept_at_door(int listener);

/* Resets a connection that no guest will accept. */
void connection_abandon(const struct arrival *arrival);

void connection_handle_events(uint32_t index, uint32_t events);

/* Serves every connection whose rings the guest has changed. */
void connections_serve_guest(void);

/* Under `mode: switch`, answers a guest process that has no descriptor for a connection. */
void connections_hand_in_wanted(void);

/* Resets the outgoing connections that the rules no longer allow. */
void egress_revise(void);

/* Closes the published ports. Connections only deliver what the guest wrote, and then close. */
void connections_end_guest(void);

/* Tries to send on every connection, also on those that were full. */
void connections_retry(void);
uint32_t connections_open(void);
uint64_t connections_bytes_sent(void);

/* ---- Published ports ---- */

void ports_setup(const int *listeners);
void ports_close(void);
void ports_handle_client(uint32_t index);

/* Moves clients to the guest. Returns the milliseconds until it must run again, or -1. */
int ports_serve(void);

/* The plan's port at the index gets a bound socket, or loses it with the clients that wait. */
void ports_adopt(uint32_t index, int socket);
void ports_vacate(uint32_t index);

/* A container's ports, which come and go. Opening one returns 0 or -errno. */
void opened_ports_setup(void);
int opened_ports_open(enum protocol protocol, const struct address *address);
void opened_ports_sweep(void);

/* ---- The host's Unix sockets ---- */

void host_sockets_setup(int offers_fd);

/* Connects to the socket that fs has offered for this channel. */
int host_socket_dial(uint32_t index);

/* ---- Doors ---- */

void door_setup(int socket);
void door_close(void);
void door_handle_client(void);

/* Takes the clients that wait. Returns the milliseconds until it must run again, or -1. */
int door_serve(void);

/*
 * Fills a client's request in, and passes the knock on to the guest. Returns 0, -EAGAIN if the
 * request is yet to come, or -errno.
 */
int door_take_request(int connection, struct knock *knock);

/* ---- The wire ---- */

void wire_setup(void);

/* Handles the guest's packets. Returns 0 if there are more, or else -1. */
int wire_serve(void);

/* The housekeeper is woken once, at the end of the turn. */
void wire_alert_housekeeper(void);
void wire_wake_guest(void);
