/*
 * What a service of the network finds around it, all in the fuzzer's own network namespace:
 * servers, clients, a name server, another workload's peer socket and a Unix socket. 192.0.2.0/24
 * is local there, and there is no other route.
 */
#pragma once

#include "steps.h"

#include "ipc/channel.h"
#include "lib/plan/plan.h"

#include <sys/socket.h>

#define PEERS_SOURCE "/scratch/peers"
#define SOCKETS_SOURCE "/scratch/sockets"

/* Each has a TCP and a UDP server, at every address. */
enum {
    NAME_SERVER_PORT = 53,
    CIDR_PORT = 80, /* allowed in 192.0.2.0/25 */
    FORBIDDEN_PORT = 81,
    NAME_PORT = 443,
    HOST_PORT = 8000,
};

enum {
    PUBLISHED_PORT = 8080
};

/* For the texts of steps, as in `step_text`. */
extern const char *const outside_words[];

/* Once, after `isolate`. */
void outside_prepare(void);

/* Gives the plan the rules that `outside_accept` checks. */
void outside_add_rules(struct plan *chosen, bool has_peer);

/* For each input. */
void outside_listen(void);

/* Accepts what the service has dialled. If the rules are enforced, whatever they forbid is a
 * finding. */
void outside_accept(bool is_enforced);

/* Returns a bound socket, which listens unless it is for datagrams, or -errno. */
int outside_bind(const struct address *address, int type);

/* Two numbers choose among the addresses and the ports that matter here. */
struct address outside_take_address(struct input *step);

/* The rest of the step. It lasts until the next. */
struct span outside_take_text(struct input *step);

/* The socket of a client or an accepted connection, or -1. */
int outside_peer(int64_t number);

/* Each adds a peer, unless there are too many. */
void outside_add_peer(int fd);
void outside_add_client(const struct sockaddr *address, socklen_t size, int type);

/* A step that adds a peer: a client of a published port, or of the sandbox's peer socket. */
void outside_connect(struct input *step, const char *peer_socket);

/* Steps of a peer. */
void outside_send(struct input *step);
void outside_receive(struct input *step);
void outside_end(struct input *step);

/* A step in which a UDP server answers the next datagram. */
void outside_answer(struct input *step);
