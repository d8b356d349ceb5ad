/* The way out of the workload's network namespace, and the way in. The monitor serves both. */
#pragma once

#include "services/events.h"
#include "services/service.h"

#include <linux/seccomp.h>

enum monitor_event {
    MONITOR_EVENT_CALL,
    MONITOR_EVENT_WORKLOAD_ENDED,
    MONITOR_EVENT_NETWORK, /* This and all later sources go to network_handle_event. */
};

/* Without this, nothing below is called. */
static inline bool plan_uses_host_network(const struct plan *source) {
    return source->port_count > 0 || source->rule_count > 0;
}

/* In core, inside the workload's network namespace. */
void network_prepare_guest(int monitor_socket);

/* In the monitor, before it confines itself. */
void network_start(const struct net_setup *setup, int core_socket);
void network_attach(int listener);

/* Answers a call whose verdict is CALL_SOCKET, now or later. */
void network_take_call(const struct seccomp_notif *call);
void network_handle_event(struct event_tag tag, uint32_t events);

/* How long the monitor may sleep, in milliseconds, or -1. */
int network_timeout(void);

/* Once the workload has ended: whether all that it sent has been delivered. */
bool network_has_drained(void);

/* Adds the descriptors that the monitor must keep, and returns the list's new end. */
int *network_list_descriptors(int *list);
