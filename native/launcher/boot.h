/* Fills in struct boot: the facts that let the runtime answer simple calls without the host. */
#pragma once

#include "ipc/boot.h"

#include <signal.h>

/* The launcher's first step. It gives closed standard streams a placeholder. */
void boot_capture_streams(void);

/* As soon as the plan is read. */
void boot_capture_passed_descriptors(void);

/* Notes what the caller's process is like, and then sets the limits that the services need. */
void boot_describe_host(struct boot *boot);

/* The plan's variables, and the TERM of a terminal that the workload is given, if they lack one. */
char **boot_environment(void);
