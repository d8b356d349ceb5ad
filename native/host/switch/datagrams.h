/* UDP between the workload's real sockets and lib/network/datagrams.h. */
#pragma once

#include "host/switch/call.h"
#include "ipc/dns.h"
#include "ipc/packet_channel.h"
#include "lib/service/service.h"

enum {
    RESOLVER_ADDRESS_COUNT = 3
};

/* Where the resolver has its sockets, for UDP and for TCP. */
struct address resolver_address(uint32_t index);

void datagrams_setup(const struct net_setup *net, bool with_gateway, bool with_v6);
void datagrams_handle_gateway(uint32_t index);
void datagrams_handle_query(uint32_t index);

/* Sends what the workload has left behind. */
void datagrams_finish(void);

/* A datagram does not say who sent it, so reports name the last caller that connected there. */
void datagrams_note_caller(const struct call *call, const struct address *target);
struct request_header datagrams_caller_at(const struct address *target);

/* The workload wants this address for itself. */
void datagrams_yield(const struct address *address);

void local_clients_note_bind(int socket, const struct address *address);
void local_client_send(const struct packet *packet, const void *payload);
void local_client_handle_reply(uint32_t index);
