/* The way out of the workload's network namespace, and the way in. host/switch/ does the work. */
#pragma once

#include "lib/service/service.h"

/* Without this, the broker has nothing to do with sockets. */
bool plan_uses_host_network(const struct plan *source);

/* A joined sandbox with ways out has its own namespace, and reaches the workload through its peer
 * socket.
 */
static inline bool plan_shares_network(const struct plan *source) {
    return source->join.is_set && !plan_has_egress(source);
}

/* In init, inside the workload's network namespace, while it still sees the host's files. */
int network_open_namespace(void);
