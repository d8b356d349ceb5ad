/*
 * The net service bridges rings in shared memory to connections outside. It has one thread and
 * never waits on a single connection. Published ports were bound by the launcher, and net
 * connects only with its own copy of an address that it has checked.
 */
#pragma once

#include "ipc/dns.h"
#include "ipc/wire.h"
#include "lib/network/host_names.h"
#include "lib/network/peer_socket.h"
#include "lib/plan/plan.h"
#include "lib/service/events.h"
#include "lib/service/service.h"

#include <sys/epoll.h>

enum net_event {
    NET_EVENT_WAKE,
    NET_EVENT_GUEST_ENDED,
    NET_EVENT_MANAGER,
    NET_EVENT_CLIENT,
    NET_EVENT_DOOR_CLIENT,
    NET_EVENT_CONNECTION,
    NET_EVENT_NAME_SERVER,
    NET_EVENT_FLOW,
    NET_EVENT_DATAGRAM,
    NET_EVENT_LINK, /* The backend has dealt with it. */
};

enum {
    DATAGRAMS_PER_TURN = 32, /* from one socket, which then stays ready */
    DESTINATION_TEXT_SIZE = DNS_NAME_SIZE + sizeof ":65535/udp",
};

/* Collected during one turn of the loop and delivered at its end. */
extern struct wakeups net_wakeups;

int64_t now_millis(void);

/* Of two timeouts, where -1 is none. */
static inline int sooner(int first, int second) {
    return first < 0 || (second >= 0 && second < first) ? second : first;
}

/* ---- The backend, which carries the bytes. Calls return a count or -errno, and never block. ----
 */

/* Before net is confined. */
void backend_setup(const struct net_setup *setup);

/* As epoll_wait on `event_set`. Under `mode: stack`, packets move only in here. */
int backend_wait(struct epoll_event *events, int capacity, int timeout);

/* What the backend holds itself and would lose if net exited now. A host's kernel loses nothing. */
struct backlog {
    uint32_t closed_connections;
    uint64_t bytes; /* of open connections too */
};

struct backlog backend_backlog(void);

/* Just before net exits. */
void backend_finish(void);

/* For set-up. Clients come as NET_EVENT_CLIENT or NET_EVENT_DATAGRAM `port_index`. */
int backend_listen(uint32_t port_index, int bound_socket);

/* Returns the new connection's identifier; its readiness comes as NET_EVENT_CONNECTION `index`. */
int backend_accept(int listener, uint32_t index, struct address *peer);
int backend_open_stream(const struct address *peer, uint32_t index);

/* Connects to a Unix socket in net's own root, which takes no time. */
int backend_connect_local(const char *path, uint32_t index);

/* Starts connecting, and when called again says how it went: 0, -EINPROGRESS or the failure. */
int backend_connect(int connection, const struct address *peer);

int backend_open_datagrams(const struct address *peer, enum net_event event, uint32_t index);

/* For a published UDP port. `own` is the address that the client has reached. */
long backend_receive_from(int socket, struct span space, struct address *peer, struct address *own);
long backend_send_to(int socket, struct span data, const struct address *peer,
                     const struct address *own);

long backend_receive(int connection, struct span space);
long backend_send(int connection, struct span data);
void backend_finish_sending(int connection);

/* A TCP connection is reset, as it also is if this process ends with it open. */
void backend_close(int connection);

/* For a TCP connection whose peer is to get the rest of what was sent, and then its end. */
void backend_close_in_order(int connection);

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

/* ---- The way out ---- */

/* Whether the rules, or an audit, let the guest connect there. */
bool egress_permits(const struct address *address, enum protocol protocol);

/* The same, whether or not this is an audit, for a site that a client asks a server for. */
bool egress_allows_address(const struct address *address);
bool egress_allows_site(const char *name, uint16_t port);

/* Whether a TCP connection there rests on a name alone, and so needs a site check. */
bool egress_rests_on_name(const struct address *address);

/* Words the destination as a rule that would allow it. */
void egress_spell(const struct address *address, enum protocol protocol,
                  char text[DESTINATION_TEXT_SIZE]);

/* The workload of the composition that has this stand-in address or this name, or NULL. */
const struct plan_peer *egress_peer_at(const struct address *address);
const struct plan_peer *egress_peer_named(const char *name);

/* Whether the guest may connect there; if not, it is reported. Rewrites the host's address. */
bool egress_route(const struct request_header *guest, struct address *address,
                  enum protocol protocol);
bool egress_allows_name(const char *name);

/* Remembers that a name has resolved to an address. */
void egress_admit(const char *name, const struct address *address);

void resolver_setup(const struct host_names *names);
void resolver_handle_query(const struct packet *guest, struct span guest_message);
void resolver_handle_reply(uint32_t index);

/* Gives up on silent servers. Returns the milliseconds until it must run again, or -1. */
int resolver_serve(void);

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

/* ---- UDP ---- */

/* Finds or makes the way from a guest's port, if the rules allow it. Returns an index or -errno. */
int flow_open(const struct request_header *guest, uint16_t port, const struct address *remote);
void flow_send(const struct packet *guest, struct span payload);
void flow_handle_reply(uint32_t index);

/* Those of one port, or with 0 all. */
void flows_close(uint16_t port);
void flows_revise(void);

void datagram_port_setup(uint32_t index, int socket);
void datagram_port_forget(uint32_t index);
void datagram_port_handle_client(uint32_t index);

/* Returns false, and sends nothing, unless the packet is for a client of a published port. */
bool datagram_port_reply(const struct packet *guest, struct span payload);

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
void door_answer(int connection, int error);

/* These return a connection to another sandbox's door, with the request sent, or -errno. */
int door_dial_peer(const struct plan_peer *peer, uint16_t port, uint32_t index);
int door_dial_joined(struct door_request request, uint32_t index);

/* Returns 0, -EINPROGRESS or -ECONNREFUSED. */
int door_take_answer(int connection);

/* ---- The wire ---- */

void wire_setup(void);

/* Room for one payload, which lasts until the next packet is handled. */
struct span wire_buffer(void);

/* Handles the guest's packets. Returns 0 if there are more, or else -1. */
int wire_serve(void);

/* Takes what a name server, a flow or a published UDP port has. It ignores any other event. */
void wire_handle_datagram_event(struct event_tag tag);

/* Returns false if the wire is full. */
bool wire_send_to_guest(const struct packet *packet, const void *payload);

/* If set, it gets those packets instead: the workload has real sockets, and so no wire. */
extern bool (*wire_substitute)(const struct packet *packet, const void *payload);

/* The keeper is woken once, at the end of the turn. */
void wire_alert_keeper(void);
void wire_wake_guest(void);
