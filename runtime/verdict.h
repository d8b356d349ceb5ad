/*
 * The policy's word on a call that it does not simply allow. This check is the guest's own, so it
 * is advice and a source of messages. The filter and the services do the confining.
 */
#pragma once

#include "thread.h"

/* Reports the call if it is not allowed. Returns 0 if it goes ahead, or else its result. */
long verdict_apply(const struct registers *call, uint32_t number);
