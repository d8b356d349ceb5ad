/* Waiting until descriptions of any kind are ready, host sockets included. */
#pragma once

#include "files/descriptions.h"

/* For a pass. Returns the poll events that hold, after asking to be woken if it `will_sleep`. */
uint32_t readiness_of(struct description *description, uint32_t wanted, bool will_sleep);

/* Repeats a pass until it counts something. Returns that count, 0 at the deadline, or an error. */
long wait_for_pass(long (*pass)(void *context, bool will_sleep), void *context, int64_t deadline);

/* Waits as a write with these MSG_ flags would, and fails as it would, but writes nothing. */
long wait_until_writable(struct description *description, int flags);
