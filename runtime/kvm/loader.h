/*
 * Gives the guest what a kernel's exec would: the runtime, a stack and the vDSO. The monitor reads
 * no file of the workload's. The runtime loads the program, inside the machine.
 */
#pragma once

#include "ipc/signal_context.h"
#include "ipc/start_stack.h"
#include "kvm/guest.h"

/* `own` is the stack that the monitor was started with. Returns the first registers. */
struct registers loader_load(const struct start_stack *own);

/* What the main stack takes under the present limit. */
uint64_t loader_stack_size(void);

bool is_in_runtime(guest_ptr address);
bool is_in_vdso(guest_ptr address);

/* vdso.c. Returns the image's address in the guest, or 0 if it cannot have one. */
guest_ptr vdso_share(uintptr_t host_image, uint64_t randomness);

/* The byte at a guest's address there, or -1. */
int vdso_byte(guest_ptr address);
