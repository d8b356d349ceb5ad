/*
 * The step from trusted code to the runtime. The runtime stacks the guest's filter before it reads
 * a byte of the program, because that filter does not allow the calls that lead up to it.
 */
#pragma once

#include "launcher/sandbox.h"

/* Opens /dev/urandom, once it gives what getrandom would. */
int workload_open_random_device(void);

/* Confines the calling process as a guest and executes the runtime. */
_Noreturn void workload_start(const struct sandbox *sandbox, int fs_socket);
