/*
 * The guest's TCP connections to the resolver. Each is a relay like any other, but its outer end is
 * no socket: it is a stream here, which the backend's calls reach by its identifier.
 */
#pragma once

#include "ipc/protocol.h"
#include "lib/network/relay.h"

/* Names a stream for as long as that is open. A later one in the same slot has another serial. */
struct stream_ticket {
    uint32_t slot;
    uint64_t serial;
};

/* Returns false if the message is no query. Otherwise one reply must follow, now or later. */
typedef bool stream_query_taker(struct stream_ticket ticket, const struct request_header *guest,
                                struct span guest_message);

void resolver_streams_setup(stream_query_taker *take);

/* Returns the identifier for the relay's outer end, or -ECONNREFUSED. Reports name `guest`. */
int resolver_stream_open(struct relay *relay, const struct request_header *guest);

void resolver_stream_reply(struct stream_ticket ticket, const uint8_t *message, size_t size);

/* Serves the relays that can move on. Returns the milliseconds until it must run again, or -1. */
int resolver_streams_serve(void);

/* Once the workload has ended, so that no query keeps the sandbox waiting. */
void resolver_streams_reset(void);
