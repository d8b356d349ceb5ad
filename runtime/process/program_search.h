/* Finds the program of a command that no shell has looked up: the workload's, or a manager's. */
#pragma once

#include "process/image.h"

/* As image_prepare, along the PATH in `environment`. On failure it says why, and exits as a shell.
 */
void program_find_or_exit(const char *command, const char **environment,
                          struct script_prefix *prefix);
