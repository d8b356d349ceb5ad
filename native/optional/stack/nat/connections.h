/* TCP in the NAT service: each connection is a relay whose inner end is on the link to net. */
#pragma once

#include "optional/stack/stack.h"

void connections_setup(void);

/* Takes a client of a published port, as acceptor.h asks. */
int connection_accept(uint32_t port_index, int listener);

/* Connects to where net's first packet goes, and only then answers it. */
void connection_dial(const struct ip_packet *opening);

void connection_handle_event(struct event_tag tag, uint32_t events);

/* Tries the host's full sockets again. Returns the milliseconds until it must run again, or -1. */
int connections_retry_full(void);

/* Net has ended, so a stream that it had not finished never will be. */
void connections_end_link(void);
