/* Outgoing connections that are relayed. */
#pragma once

#include "host/switch/call.h"
#include "host/switch/sockets.h"

/* Connects the workload's socket to a relay. `peer` is what the address means on the host, or NULL
 * for the loopback of the workload that this sandbox joins. */
long outward_dial(const struct call *call, const struct guest_socket *socket,
                  const struct guest_address *address, const struct address *peer);
int outward_serve(void);
void outward_abandon(void);
