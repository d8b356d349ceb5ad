/* UDP: the guest's outgoing flows (flows.c) and its published ports (datagram_ports.c). */
#pragma once

#include "ipc/packet_channel.h"

/* Finds or makes the way from a guest's port, if the rules allow it. Returns an index or -errno. */
int flow_open(const struct request_header *guest, uint16_t port, const struct address *remote);
void flow_send(const struct packet *guest, struct span payload);
void flow_handle_reply(uint32_t index);

/* Those of one port, or with 0 all. */
void flows_close(uint16_t port);
void flows_revise(void);

void datagram_port_open(uint32_t index, int bound_socket);
void datagram_port_close(uint32_t index);
void datagram_port_handle_client(uint32_t index);

/* Returns false, and sends nothing, unless the packet is for a client of a published port. */
bool datagram_port_reply(const struct packet *guest, struct span payload);

/*
 * Returns false if there is no room. The program that links this library defines it, since a
 * runtime gets its packets through shared memory and other workloads through real sockets.
 */
bool packet_send_to_guest(const struct packet *packet, const void *payload);
