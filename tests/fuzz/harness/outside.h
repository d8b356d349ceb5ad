/*
 * What the net target's service finds around it, all in the fuzzer's own network namespace:
 * servers, clients, a name server, another workload's peer socket and a Unix socket. 192.0.2.0/24
 * is local there, and there is no other route.
 */
#pragma once

#include "steps.h"

#include "ipc/address.h"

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

/* Once, after `isolate`. */
void outside_prepare(void);

/* For each input. */
void outside_listen(void);

/* Accepts what net has dialled. If the rules are enforced, whatever they forbid is a finding. */
void outside_accept(bool is_enforced);

/* Returns a bound socket, which listens unless it is for datagrams, or -errno. */
int outside_bind(const struct address *address, int type);

/* Each adds a peer: a client of a published port, or of the sandbox's peer socket. */
void outside_connect(const struct address *address, int type);
void outside_connect_local(const char *path);

/* The socket of a client or an accepted connection, or -1. */
int outside_peer(int64_t number);
void outside_close(int64_t number, bool resets);

/* A UDP server answers the next datagram. With `keeps`, that many first bytes are the datagram's.
 */
void outside_answer(int64_t server, char *answer, size_t size, size_t keeps);
