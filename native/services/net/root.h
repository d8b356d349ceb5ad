/* The few files that net sees, if it connects to Unix sockets. Otherwise it shares core's none. */
#pragma once

#define DOORS_DIRECTORY "/doors"

/* For set-up, in a mount namespace of net's own. */
void net_enter_root(void);
