/* Published ports, by their index in the plan. */
#pragma once

#include <stdint.h>

/* The port gets a bound socket, or loses it with the clients that wait. */
void port_open(uint32_t index, int bound_socket);
void port_close(uint32_t index);

/* Moves clients to the guest. Returns the milliseconds until it must run again, or -1. */
int ports_serve(void);
