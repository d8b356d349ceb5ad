/* Joins the broker to host/switch/, which serves the outside network. */
#pragma once

#include "host/switch/switch.h"

enum {
    BROKER_EVENT_WORKLOAD_ENDED = SWITCH_EVENT_COUNT
};

/* In the broker, before it confines itself. Init sends that namespace over the socket. */
void network_start(const struct net_setup *setup, int init_socket, int procfs);

/* Adds the descriptors that the broker must keep, and returns the list's new end. */
int *network_list_descriptors(const struct net_setup *setup, int *list);

/* To be called before the broker leaves the host's files, and after. */
int network_open_peers(void);
void network_enter_peers(int peers);
