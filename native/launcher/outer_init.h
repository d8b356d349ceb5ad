/* Starts the services, and ends the sandbox when the workload ends or a service does. */
#pragma once

#include "launcher/sandbox.h"

/* In the launcher: the outer init, until it has been waited for. Killing it ends the sandbox. */
extern volatile pid_t outer_init_pid;
void outer_init_kill(void);

/* It reads one byte from `go_fd` once its users are mapped. */
_Noreturn void outer_init_main(struct sandbox *sandbox);
