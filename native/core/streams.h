/*
 * The standard streams. The guest reads and writes them itself, which keeps ordering, offsets and
 * blocking exactly as they are natively. Core does the rest: readiness, attributes, terminal modes.
 */
#pragma once

#include <stdint.h>

void streams_setup(void);
void streams_handle_ready(uint32_t stream);
/* Closes those for which the guest has no descriptor any more. */
void streams_close_unused(void);
