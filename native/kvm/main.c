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

/* The kernel places later mappings right below the first ones. */
static void check_own_place(const struct start_stack *stack) {
    if ((uintptr_t)__ehdr_start < MONITOR_START || (uintptr_t)stack->bottom < MONITOR_START) {
        monitor_fail("start in the legacy layout of addresses; turn off vm.legacy_va_layout", 0);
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

    machine_create();
    vcpus_prepare();
    monitor_must(vcpu_create(&thread->vcpu), "create a vCPU");
    struct registers registers = loader_load(&stack);
    vcpu_set_registers(&thread->vcpu, &registers);
    vcpu_set_vector_state(&thread->vcpu, NULL);
    thread_run(thread);
}
