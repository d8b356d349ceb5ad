/* The host's Unix sockets. This is net's side of lib/service/socket_offers.h. */
#pragma once

#include <stdint.h>

void host_sockets_setup(int offers_fd);

/* Connects to the socket that fs has offered for this channel. */
int host_socket_dial(uint32_t index);
