/*
 * The bases of FS, the program's thread pointer, and GS, the runtime's. The filter has arch_prctl
 * only on a host that lacks the instructions for them.
 */
#pragma once

#include "guest_memory.h"

void segment_bases_start(uint64_t hardware_capabilities); /* AT_HWCAP2 */

/* Takes ARCH_SET_GS, ARCH_SET_FS and ARCH_GET_FS, and answers as arch_prctl does. */
long segment_bases_control(unsigned operation, guest_ptr address);
