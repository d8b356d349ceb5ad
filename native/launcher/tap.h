/* Attaches to the administrator's tap. The launcher does it, so net needs no call for it. */
#pragma once

#include <stdint.h>

/* Returns the descriptor. */
int tap_open(uint16_t *mtu);
