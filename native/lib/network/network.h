/*
 * The outside network, for the net service, the carrier and the brokers that serve real sockets:
 * the policy's rules, names, datagrams and doors. One thread runs it all, and nothing here waits.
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

int64_t now_millis(void);

/* Of two timeouts, where -1 is none. */
static inline int sooner(int first, int second) {
    return first < 0 || (second >= 0 && second < first) ? second : first;
}

/* ---- The backend, which carries the bytes. Calls return a count or -errno, and never block. ----
 */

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

/* Room for one payload, which lasts until the next packet is handled. */
struct span datagram_buffer(void);

/* Takes what a name server, a flow or a published UDP port has. It ignores any other event. */
void datagram_handle_event(struct event_tag tag);

/*
 * Returns false if there is no room. The program that links this library defines it, since a
 * runtime gets its packets through shared memory and other workloads through real sockets.
 */
bool packet_send_to_guest(const struct packet *packet, const void *payload);

/* ---- Doors ---- */

void door_answer(int connection, int error);

/* These return a connection to another sandbox's door, with the request sent, or -errno. */
int door_dial_peer(const struct plan_peer *peer, uint16_t port, uint32_t index);
int door_dial_joined(struct door_request request, uint32_t index);

/* Returns 0, -EINPROGRESS or -ECONNREFUSED. */
int door_take_answer(int connection);
