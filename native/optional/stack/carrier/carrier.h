/*
 * The carrier stands for the network where there is no tap. It ends net's TCP connections in an
 * lwIP of its own, and moves their bytes and net's datagrams to and from the host's sockets.
 *
 * It shares no memory with the guest. It connects only where net's packets go, which net has
 * checked against the policy, and it listens only on the ports that the launcher has bound.
 */
#pragma once

#include "optional/stack/stack.h"

/* ---- TCP ---- */

void relays_setup(void);

/* Takes a published port's clients. Returns the milliseconds until it must run again, or -1. */
int relays_accept(uint32_t port_index, int listener);

/* Connects to where net's first packet goes, and only then answers it. */
void relay_dial(const struct ip_packet *opening);

void relay_handle_events(uint32_t index, uint32_t events);

/* Tries the host's sockets that were full again. Returns the milliseconds until it must run again,
 * or -1. */
int relays_retry_full(void);

/* Net has ended, so a relay that it had not finished never will be. */
void relays_end_link(void);
uint32_t relays_open(void);
uint64_t relays_bytes_delivered(void);

/* ---- UDP ---- */

void mappings_setup(const int *listeners);
void mapping_send(const struct ip_packet *datagram);
void mapping_handle_reply(uint32_t port);
void mapping_handle_client(uint32_t port_index);

/* Net has said that nobody takes the quoted datagram. */
void mapping_close(const struct ip_packet *quoted);
