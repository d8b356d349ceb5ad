/* The capabilities that fs keeps after set-up. */
#pragma once

#include <stdint.h>

uint64_t capabilities_needed(void);

/* Drops the others. Each thread has its own, and passes them on to those that it starts. */
void capabilities_drop(void);
