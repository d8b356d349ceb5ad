/*
 * membarrier. To take a page's rights away, Linux interrupts every CPU that runs one of the
 * process's threads, and an interrupt is a full barrier.
 */
#include "thread.h"

#include <cpuid.h>
#include <linux/membarrier.h>
#include <sys/mman.h>

enum {
    CPUID_AMD_FEATURES = 0x80000008,
    HAS_INVLPGB = 1 << 3,
    COMMANDS = MEMBARRIER_CMD_PRIVATE_EXPEDITED | MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED,
};

/* Registering maps it. Fork keeps it and exec drops it, as Linux does a registration. */
static volatile char *barrier_page RARELY_USED;

/* With INVLPGB, Linux needs no interrupt. Under kvm it still has to bring each vCPU out. */
static bool flushes_by_interrupt(void) {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    return runs_in_vm || !__get_cpuid(CPUID_AMD_FEATURES, &eax, &ebx, &ecx, &edx) ||
           !(ebx & HAS_INVLPGB);
}

static long map_page(void) {
    if (barrier_page) {
        return 0;
    }
    if (!flushes_by_interrupt()) {
        return -EINVAL;
    }
    long address = host(SYS_mmap, 0, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (is_error(address)) {
        return address;
    }
    barrier_page = (volatile char *)address;
    return 0;
}

static long interrupt_other_threads(void) {
    if (!barrier_page) {
        return -EPERM;
    }
    long result = host(SYS_mprotect, barrier_page, PAGE_BYTES, PROT_READ | PROT_WRITE);
    if (result < 0) {
        return result;
    }
    *barrier_page = 1; /* Nothing is flushed for a page that is not in use. */
    return host(SYS_mprotect, barrier_page, PAGE_BYTES, PROT_NONE);
}

long sys_membarrier(int command, unsigned flags) {
    if (flags) {
        return -EINVAL;
    }
    if (command == MEMBARRIER_CMD_QUERY) {
        return flushes_by_interrupt() ? COMMANDS : 0;
    }
    bool registers = command == MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED;
    if (!registers && command != MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
        return -EINVAL;
    }
    lock_acquire(&memory_lock);
    long result = registers ? map_page() : interrupt_other_threads();
    lock_release(&memory_lock);
    return result;
}
