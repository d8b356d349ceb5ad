/* Published ports and the peer socket are bound before anything starts, so net never binds or
 * listens. */
#pragma once

#include "lib/service/service.h"

/* Binds them, and reads how the host resolves names. Fails the sandbox on error. */
void listeners_open(struct net_setup *net);
