/*
 * The monitor of `engine: kvm`. The launcher executes it in the runtime's place, with the runtime's
 * descriptors, namespaces and filter. It runs the runtime and the program in ring 3 of a virtual
 * machine, and stands in for the kernel towards them.
 */
#include "ipc/start_stack.h"
#include "kvm/loader.h"
#include "kvm/machine.h"
#include "kvm/signals.h"
#include "kvm/tasks.h"

#include <asm/prctl.h>
#include <sys/mman.h>

/* The kernel places later mappings right below the first ones. */
static void check_own_place(const struct start_stack *stack) {
    if ((uintptr_t)__ehdr_start < MONITOR_START || (uintptr_t)stack->bottom < MONITOR_START) {
        monitor_fail("start in the legacy layout of addresses; turn off vm.legacy_va_layout", 0);
    }
}

/* The tables of handlers have been relocated, and never change again. */
static void freeze_relocated_data(void) {
    uintptr_t base = (uintptr_t)__ehdr_start;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)base;
    const Elf64_Phdr *segments = (const Elf64_Phdr *)(base + header->e_phoff);
    for (size_t i = 0; i < header->e_phnum; i++) {
        if (segments[i].p_type == PT_GNU_RELRO) {
            uintptr_t start = (base + segments[i].p_vaddr) & -(uintptr_t)PAGE_BYTES;
            uintptr_t end =
                (base + segments[i].p_vaddr + segments[i].p_memsz) & -(uintptr_t)PAGE_BYTES;
            monitor_must(host(SYS_mprotect, start, end - start, PROT_READ),
                         "protect its own tables");
        }
    }
}

_Noreturn void monitor_start(uint64_t *stack_bottom) {
    relocate_self();
    struct start_stack stack = stack_parse(stack_bottom);
    check_own_place(&stack);
    struct thread *thread = thread_allocate();
    if (!thread) {
        monitor_fail("map a thread's memory", 0);
    }
    thread->stack_guard = *(const uint64_t *)stack_auxiliary(&stack, AT_RANDOM) << 8;
    host(SYS_arch_prctl, ARCH_SET_FS, thread);
    thread->process = &own_process;
    thread->tid = own_process.pid = (int)host(SYS_set_tid_address, 0);
    signals_start(thread);
    freeze_relocated_data();

    machine_create();
    vcpus_prepare();
    monitor_must(vcpu_create(&thread->vcpu), "create a vCPU");
    struct registers registers = loader_load(&stack);
    vcpu_set_registers(&thread->vcpu, &registers);
    vcpu_set_vector_state(&thread->vcpu, NULL);
    thread_run(thread);
}
