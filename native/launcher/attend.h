/* What the launcher does while the sandbox runs. */
#pragma once

#include "launcher/sandbox.h"

/* Forwards signals and prints reports until the sandbox ends, and then exits as it did. */
_Noreturn void attend_sandbox(const struct engine_steps *engine, int reports, int signal_fd);
