/*
 * Commands that are started inside a running sandbox. The manager asks the housekeeper for them,
 * and the guest has no call that could reach the manager's socket. So core copies bytes between
 * that socket and a channel, without looking at them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* These do nothing if the plan has no such socket. */
void commands_setup(void);

/* `events` are the socket's, or 0 if the guest has woken core. Returns false once it has closed. */
bool commands_relay(uint32_t events);
