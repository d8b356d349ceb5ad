#include "segment_bases.h"

#include "requests.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>

static const uintptr_t end_of_user_addresses = (1UL << 47) - PAGE_BYTES;

static bool has_instructions;

void segment_bases_start(uint64_t hardware_capabilities) {
    has_instructions = hardware_capabilities & HWCAP2_FSGSBASE;
}

static void write_gs(uintptr_t base) {
    __asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
}

static long ask_kernel(unsigned operation, guest_ptr address) {
    long result = host(SYS_arch_prctl, operation, address);
    if (result == -ENOSYS) {
        runtime_fail("this bundle needs a CPU with FSGSBASE; compile it again on this host");
    }
    return result;
}

long segment_bases_control(unsigned operation, guest_ptr address) {
    if (!has_instructions || runs_in_vm) {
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
        write_gs(address);
    }
    return 0;
}

long gs_set_for_program(guest_ptr base) {
    struct thread *thread = current_thread();
    if (base >= end_of_user_addresses) {
        return -EPERM;
    }
    if (base && !has_instructions) {
        return unsupported("ARCH_SET_GS on a CPU without FSGSBASE", -EINVAL);
    }
    thread->program_gs = base;
    thread->has_program_gs = base != 0;
    return 0;
}

long gs_get_for_program(guest_ptr address) {
    const struct thread *thread = current_thread();
    uintptr_t base = thread->has_program_gs ? thread->program_gs : 0;
    return copy_out(address, &base, sizeof base);
}

bool gs_take_from_program(struct thread *thread) {
    uintptr_t base = (uintptr_t)thread;
    if (has_instructions) {
        __asm__ volatile("rdgsbase %0" : "=r"(base));
    }
    if (base == (uintptr_t)thread) {
        return false;
    }
    thread->program_gs = base;
    thread->has_program_gs = true;
    write_gs((uintptr_t)thread);
    return true;
}

void gs_give_to_program(const struct thread *thread) {
    if (thread->has_program_gs) {
        write_gs(thread->program_gs);
    }
}
