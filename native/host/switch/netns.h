/* The network namespaces in which this process makes sockets. */
#pragma once

#include <stdbool.h>

enum netns {
    NETNS_WORKLOAD, /* the workload's */
    NETNS_GATEWAY,  /* at the other end of its eth0, where every other address is local */
    NETNS_HOST,
    NETNS_OTHER, /* one that the workload has made */
};

void netns_setup(int network_fd, bool with_gateway);

/* Leaves the helper threads no more than what it takes to make sockets. */
void netns_drop_capabilities(void);

/* Makes a non-blocking socket. */
int netns_socket(enum netns netns, int family, int type, int protocol);
enum netns netns_of(int socket);
