/*
 * Programs look for dozens of absent files and wait for servers to start, and think nothing of
 * either. So such a failure is reported only when the program complains of it on standard error.
 */
#pragma once

#include "guest_memory.h"

#include <stdbool.h>

/* Nothing listens on this port of the sandbox's own loopback, or something does after all. */
void complaints_note_refused_port(uint16_t port);
void complaints_note_reached_port(uint16_t port);

/* Sees what the program has written to standard error. */
void complaints_check(guest_ptr bytes, size_t size);
