/* What only the sandbox's first process does. */
#pragma once

#include "process/image.h"

/* Sets up the tables, starts the housekeeper and installs the guest's filter. No guest data is
 * read. */
void first_process_confine(struct thread *thread, struct process *process);

/* Opens the streams and the working directory, and prepares the command. Exits if it cannot. */
void first_process_prepare(const struct start_stack *stack, struct script_prefix *prefix);

/* The variables that the sandbox started with. The housekeeper, a fork, has them too. */
extern const char **first_environment;
