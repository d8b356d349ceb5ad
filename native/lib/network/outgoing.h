/*
 * Opens the outer end of a TCP connection that `egress_route` has allowed: to another workload, to
 * the gateway, through the upstream proxy, or straight to the server. `asked` is the address that
 * the guest gave, and `peer` what that function made of it.
 */
#pragma once

#include "ipc/protocol.h"
#include "lib/network/relay.h"

/* Whether it is the last of those, and so could be a socket that the guest holds itself. */
bool outgoing_is_direct(const struct address *asked);

/* Returns 0 or -errno. The caller is needed only if the connection rests on a name. */
int outgoing_open(struct relay *relay, const struct address *asked, const struct address *peer,
                  const struct request_header *caller);

/* As backend_connect. It also serves a relay whose outer end is any peer socket. */
int outgoing_continue(struct relay *relay, const struct address *peer);
