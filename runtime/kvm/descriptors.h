/* The monitor's descriptors are in one table with the files that fs hands to the guest. */
#pragma once

#include "kvm/guest.h"

/* KVM's device and the debugger's socket. */
bool descriptor_is_pinned_for_monitor(uint32_t fd);

/* Those, the machine and its vCPUs. It needs the memory lock, under which they are created. */
bool descriptor_is_monitors(uint32_t fd);

long descriptor_close(const struct guest_call *call);
