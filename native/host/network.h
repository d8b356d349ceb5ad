/* The way out of the workload's network namespace, and the way in. host/switch/ does the work. */
#pragma once

#include "host/switch/switch.h"

enum {
    MONITOR_EVENT_WORKLOAD_ENDED = SWITCH_EVENT_COUNT
};

/* Without this, the monitor has nothing to do with sockets. */
bool plan_uses_host_network(const struct plan *source);

/* A joined sandbox with ways out has its own namespace, and reaches the workload through its door.
 */
static inline bool plan_shares_network(const struct plan *source) {
    return source->join.is_set && !plan_has_egress(source);
}

/* In core, inside the workload's network namespace, while it still sees the host's files. */
int network_open_namespace(void);

/* In the monitor, before it confines itself. Core sends that namespace over the socket. */
void network_start(const struct net_setup *setup, int core_socket, int procfs);

/* Adds the descriptors that the monitor must keep, and returns the list's new end. */
int *network_list_descriptors(const struct net_setup *setup, int *list);

/* To be called before the monitor leaves the host's files, and after. */
int network_open_doors(void);
void network_enter_doors(int doors);
