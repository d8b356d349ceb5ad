/*
 * The guest's memory calls. The monitor chooses every address, so that the kernel never maps or
 * changes anything outside the guest's part. The host commits a page when it is first touched.
 */
#pragma once

#include "kvm/guest.h"

/* Mappings without an address go downwards from `top`. */
void memory_start(guest_ptr top);

long memory_map(const struct guest_call *call);
long memory_unmap(const struct guest_call *call);
long memory_protect(const struct guest_call *call);
long memory_remap(const struct guest_call *call);
long memory_advise(const struct guest_call *call);

enum fault_cause {
    FAULT_REPAIRED,
    FAULT_UNMAPPED,
    FAULT_FORBIDDEN,
    FAULT_ABSENT,
};

/* `access` is one PROT_ flag. */
enum fault_cause memory_fault(guest_ptr address, int access);

/* KVM has found a page missing and does not say which. The next try will fault on it. */
void memory_find_absent_page(void);

/* For a debugger, which may write to code. Returns 0 or -EFAULT. */
long memory_overwrite(guest_ptr address, uint8_t byte);

/* From now on, no breakpoint in the address's page is taken for a uprobe. */
void memory_note_written(guest_ptr address);
