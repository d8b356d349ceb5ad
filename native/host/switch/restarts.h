/*
 * Without WAIT_KILLABLE_RECV, which some runtimes cannot set, a signal takes a caller away from a
 * connect or a bind that we have carried out. The kernel then makes the call again, and it would
 * fail because it has been done. So each thread's last one is kept, with its answer.
 *
 * That an answer was accepted proves nothing: a caller that a signal has woken, and that has not
 * run yet, throws it away. A blocking call that has succeeded and comes again just as it was
 * therefore succeeds again. Programs do repeat a non-blocking connect, to learn how it went.
 */
#pragma once

#include "host/switch/call.h"
#include "host/switch/sockets.h"

/* Before a connect or a bind is carried out. */
void restarts_note_call(const struct call *call, int socket, const struct guest_address *address);

/* Returns the first attempt's result in place of one that only says that there was one. */
long restarts_correct(const struct call *call, long result);

void restarts_note_answer(const struct call *call, long result, bool was_accepted);
