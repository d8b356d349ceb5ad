/* The socket to GDB, and the frames around packets. All of it needs the stop lock. */
#pragma once

#include "kvm/gdb/packets.h"

/* While it is watched, reads do not wait, and what arrives raises SIGSYS. */
void wire_watch(bool is_watched);

/* For a watched socket: whether GDB has sent Ctrl-C, or has left. */
bool wire_was_interrupted(void);

/* Waits for a packet, which lasts until the next. False if GDB has left. */
bool wire_receive(struct request *request);
void wire_send(const struct reply *reply);
