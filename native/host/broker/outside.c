#include "host/broker/outside.h"

#include "host/network.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/network/root.h"

#include <unistd.h>

void network_start(const struct net_setup *setup, int init_socket, int procfs) {
    AUTO_CLOSE int namespace = receive_descriptor(init_socket);
    switch_prepare(&(struct switch_setup){.network_fd = namespace,
                                          .procfs = procfs,
                                          .net = setup,
                                          .is_fenced = true,
                                          .shares_network = plan_shares_network(plan)});
}

int *network_list_descriptors(const struct net_setup *setup, int *list) {
    *list++ = setup->peer_socket_fd;
    *list++ = plan->peer_socket.shared_fd;
    *list++ = setup->gateway_fd;
    return mempcpy(list, setup->listeners, plan->port_count * sizeof *list);
}

int network_open_peers(void) {
    return plan_dials_peers(plan) ? net_copy_tree(plan->peer_socket.directory) : -1;
}

/* The broker's root is a procfs, in which nothing can be attached. */
void network_enter_peers(int peers) {
    if (peers >= 0) {
        must(fchdir(peers), "enter the peer sockets' directory");
        peers_directory = ".";
    }
}
