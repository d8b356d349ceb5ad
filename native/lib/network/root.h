/* The few files that net sees, if it connects to Unix sockets. Otherwise it shares core's none. */
#pragma once

#define PEERS_DIRECTORY "/peers"

/* Where this process finds the peer sockets. It is never longer than the default above. */
extern const char *peers_directory;

/* A detached mount in which sockets can be connected to, and no more. */
int net_copy_tree(const char *source);

/* For set-up, in a mount namespace of net's own if there are any. */
void net_enter_root(void);
