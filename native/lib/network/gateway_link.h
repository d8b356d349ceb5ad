/*
 * How a workload's connections reach its gateway, which is a sandbox of its own.
 *
 * Whoever can connect to the gateway can use its credentials, so it has no address on the host.
 * The two sandboxes share one socket pair, the link. For each connection the workload's side makes
 * a further pair and sends one end over the link. The gateway's net takes that as it would a client
 * of a peer socket, who asks for the port on which the gateway serves the connection's host.
 */
#pragma once

#include "lib/network/relay.h"
#include "lib/plan/plan.h"

enum {
    FIRST_GATEWAY_PORT = 1024 /* for the plan's first host, as in liteshield/gateway/settings.py */
};

/* For the workload's side. */
void gateway_link_setup(int link);

/* As peer_socket_dial. */
int gateway_link_dial(struct relay *relay, const struct plan_gateway_host *host);

/* For the gateway's side, as backend_accept. */
int gateway_link_accept(int link, uint32_t index);
