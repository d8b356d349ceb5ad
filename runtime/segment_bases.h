/*
 * The bases of FS, the program's thread pointer, and GS, the runtime's. The filter has arch_prctl
 * only on a host that lacks the instructions for them.
 *
 * A program may set GS too, and can do so without a syscall. So each way into the runtime checks
 * GS, and keeps a base of the program's in the thread until the way out. Such a thread pays for a
 * signal with each call.
 */
#pragma once

#include "thread.h"

void segment_bases_start(uint64_t hardware_capabilities); /* AT_HWCAP2 */

/* Takes ARCH_SET_GS, ARCH_SET_FS and ARCH_GET_FS, and answers as arch_prctl does. */
long segment_bases_control(unsigned operation, guest_ptr address);

/* ARCH_SET_GS and ARCH_GET_GS, for the program. */
long gs_set_for_program(guest_ptr base);
long gs_get_for_program(guest_ptr address);

/* Points GS at the thread. Returns whether it held a base of the program's. Safe in a handler. */
bool gs_take_from_program(struct thread *thread);

/* After this, nothing may use current_thread. */
void gs_give_to_program(const struct thread *thread);
