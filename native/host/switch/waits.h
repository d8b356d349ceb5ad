/* Connects that block their caller. */
#pragma once

#include "host/switch/call.h"

/* Takes what starting a connect has returned, and makes the call wait if the socket blocks. */
long wait_if_blocking(const struct call *call, int socket, int family, int result);
void waits_handle_event(uint32_t index);

/* Ends the calls that wait for this socket, if there are any, and its attempt with them. */
void waits_fail(int socket, int error);
int waits_serve(void);
