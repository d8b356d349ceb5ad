/*
 * Which requests fs takes: those that an allowed syscall asks for, and those with which the runtime
 * keeps its private files. The second kind reach only what backs such files, whatever syscalls the
 * policy allows, so they give no way round a refusal on any other mount.
 */
#pragma once

#include "lib/service/call.h"

/* Reports a request that it refuses. */
bool admit(struct call *call);
