#include "segment_bases.h"

#include "requests.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>

static const uintptr_t end_of_user_addresses = (1UL << 47) - PAGE_BYTES;

static bool uses_instructions;

void segment_bases_start(uint64_t hardware_capabilities) {
    uses_instructions = hardware_capabilities & HWCAP2_FSGSBASE && !runs_in_vm;
}

static long ask_kernel(unsigned operation, guest_ptr address) {
    long result = host(SYS_arch_prctl, operation, address);
    if (result == -ENOSYS) {
        runtime_fail("this bundle needs a CPU with FSGSBASE; compile it again on this host");
    }
    return result;
}

long segment_bases_control(unsigned operation, guest_ptr address) {
    if (!uses_instructions) {
        return ask_kernel(operation, address);
    }
    if (operation == ARCH_GET_FS) {
        uintptr_t base;
        __asm__ volatile("rdfsbase %0" : "=r"(base));
        return copy_out(address, &base, sizeof base);
    }
    if (address >= end_of_user_addresses) {
        return -EPERM;
    }
    if (operation == ARCH_SET_FS) {
        __asm__ volatile("wrfsbase %0" : : "r"(address) : "memory");
    } else {
        __asm__ volatile("wrgsbase %0" : : "r"(address) : "memory");
    }
    return 0;
}
