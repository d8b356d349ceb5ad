/* Opens the connections that the guest asks for, and answers its other questions on a channel. */
#pragma once

#include "net/connection_table.h"

void dialling_start(struct connection *connection, uint32_t guest_state);

/* For a connection in STAGE_CONNECTING. */
void dialling_continue(struct connection *connection);

/* Gives the guest the answer, which is 0 or -errno, and releases the channel. */
void dialling_end(struct connection *connection, int error);
