/* Clients of a listener of ours in the workload's namespace. Each becomes a relayed connection. */
#pragma once

#include "host/switch/connections.h"
#include "host/switch/switch.h"

struct private_service {
    enum switch_event event;
    bool (*admits)(const struct address *client);
    /* Gives a connection that has its inner end the outer one. Returns 0 or -errno. */
    int (*open_outer)(struct connection *connection, uint32_t index);
};

/* The listener's clients come as the service's event with this index. Returns 0 or -errno. */
int private_clients_watch(const struct private_service *service, int listener, uint32_t index);

/* Takes as many as one turn allows. A client that cannot be served sees a reset. */
void private_clients_accept(const struct private_service *service, int listener, uint32_t index);
