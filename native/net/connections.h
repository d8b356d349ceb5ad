/* The guest's connections to the outside, each a relay whose inner end is a channel. */
#pragma once

#include "ipc/shared.h"

void connections_setup(void);

void connection_handle_events(uint32_t index, uint32_t events);

/* Serves every connection whose rings the guest has changed. */
void connections_serve_guest(void);

/* Under `mode: switch`, answers a guest process that has no descriptor for a connection. */
void connections_hand_in_wanted(void);

/* Resets the outgoing connections, and closes the flows, that the rules no longer allow. */
void connections_revise(void);

/* From now on, connections only deliver what the guest wrote, and then close. */
void connections_end_guest(void);
