/* The guest's name server. Its replies go through `packet_send_to_guest`, or resolver_streams.h. */
#pragma once

#include "ipc/dns.h"
#include "ipc/packet_channel.h"
#include "lib/network/host_names.h"

void resolver_setup(const struct host_names *names);
void resolver_handle_query(const struct packet *guest, struct span guest_message);
void resolver_handle_reply(uint32_t index);

/* Serves the streams, and gives up on silent servers. Returns the milliseconds until it must run
 * again, or -1. */
int resolver_serve(void);

typedef void answer_taker(const struct dns_answer *answer);

/* Finds addresses for this process, and admits none for the guest. `take` may be called at once. */
void resolver_look_up(const char *name, uint16_t type, answer_taker *take);
