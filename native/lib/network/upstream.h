/*
 * `network.upstream`: an HTTP proxy that carries the connections which the rules have allowed.
 *
 * Each is a tunnel, for which we send the CONNECT request ourselves. None of the guest's bytes go
 * out before the proxy has agreed, so the guest never speaks to the proxy.
 */
#pragma once

#include "lib/network/relay.h"

/* The relay has no outer socket until the proxy's address is known. */
void upstream_start(struct relay *relay, const struct address *asked);

/* As backend_connect. */
int upstream_continue(struct relay *relay);

/* Serves relays whose wait is over. Returns the milliseconds until it must run again, or -1. */
int upstream_serve(void);
