/* UDP. Each of net's connected sockets has one on the host, found by its port on the link. */
#pragma once

#include "optional/stack/stack.h"

void mappings_setup(const int *listeners);
void mapping_send(const struct ip_packet *datagram);
void mapping_handle_reply(uint32_t port);
void mapping_handle_client(uint32_t port_index);

/* Net has said that nobody takes the quoted datagram. */
void mapping_close(const struct ip_packet *quoted);
