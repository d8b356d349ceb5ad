/* Sets the sandbox's processes apart from the host's, with namespaces if the host allows them. */
#pragma once

#include "launcher/sandbox.h"

#include <signal.h>

/* Finds out what Landlock the host has. It reads the environment, which is wiped later. */
void isolation_prepare(void);

/*
 * Like fork, for the outer init. It settles `layers` in both processes, and fails the sandbox if
 * the host offers nothing that the plan can run under. The child ends if the launcher does.
 * `begin_child` comes before any step of the child's that could fail.
 */
pid_t isolation_fork(const struct engine_steps *engine, void (*begin_child)(void));

/* Without namespaces, this signal tells the outer init to end the sandbox. Linux never sends it. */
#define SIGNAL_TO_END SIGSTKFLT

/* `launcher --layers`: prints, as JSON, what would confine a sandbox of the userspace engine. */
_Noreturn void isolation_print_layers(void);

/* The same list for this sandbox. */
const char *isolation_layers_as_json(void);
