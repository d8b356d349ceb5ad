/*
 * Guest addresses, and the only ways in which the monitor uses one.
 *
 * Guest memory lies at the same addresses in the monitor's process, all below GUEST_END. The
 * monitor's own lies above MONITOR_START, and nothing is ever mapped between the two. Whatever
 * starts in the guest's part therefore faults before it leaves it.
 */
#pragma once

#include "ipc/monitor.h"
#include "kvm/host.h"

#define GUEST_START 0x10000ULL

#define MONITOR_START 0x690000000000ULL

typedef uint64_t guest_ptr;

/* A call as the guest made it. Nothing in it has been checked. */
struct guest_call {
    uint64_t number;
    uint64_t arguments[6];
};

/* For the kernel, which then gives EFAULT for an address that is not the guest's. */
static inline guest_ptr guest_pointer(uint64_t address) {
    return lesser(address, GUEST_END);
}

static inline bool guest_has_range(guest_ptr address, uint64_t size) {
    return address <= GUEST_END && size <= GUEST_END - address;
}

/* Whether the bytes are the guest's and can be touched now. */
bool guest_can_touch(guest_ptr address, size_t size, bool for_writing);

/* These return 0 or -EFAULT. A guest that unmaps the bytes at the same moment dies of SIGSEGV. */
long guest_read(void *to, guest_ptr from, size_t size);
long guest_write(guest_ptr to, const void *from, size_t size);
