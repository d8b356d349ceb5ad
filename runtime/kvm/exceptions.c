#include "kvm/exceptions.h"

#include "kvm/calls.h"
#include "kvm/gdb/breakpoints.h"
#include "kvm/gdb/debugger.h"
#include "kvm/loader.h"
#include "kvm/machine.h"
#include "kvm/memory.h"
#include "kvm/signals.h"
#include "kvm/uprobes.h"

#include <linux/audit.h>
#include <sys/mman.h>

enum {
    VECTOR_DIVIDE = 0,
    VECTOR_DEBUG = 1,
    VECTOR_BREAKPOINT = 3,
    VECTOR_INVALID_OPCODE = 6,
    VECTOR_SEGMENT_ABSENT = 11,
    VECTOR_STACK = 12,
    VECTOR_PROTECTION = 13,
    VECTOR_PAGE_FAULT = 14,
    VECTOR_X87 = 16,
    VECTOR_ALIGNMENT = 17,
    VECTOR_SIMD = 19,
    VECTORS_WITH_A_CODE = 0x227d00,

    PAGE_FAULT_BY_WRITE = 0x2,
    PAGE_FAULT_BY_FETCH = 0x10,
    PROTECTION_CODE_OF_INT_80 = 0x80 * 8 + 2,
    INT_INSTRUCTION_SIZE = 2,
    MISSING_PAGES_BEFORE_SIGBUS = 64,
};

static void raise_trap(struct thread *thread, struct registers *registers) {
    siginfo_t info = {.si_signo = SIGSYS, .si_code = TRAP_BY_USER_DISPATCH};
    info.si_call_addr = (void *)registers->rip;
    info.si_syscall = (int)registers->rax;
    info.si_arch = AUDIT_ARCH_X86_64;
    vcpu_set_registers(&thread->vcpu, registers);
    if (!signals_force(thread, &info, (struct fault){0}, true)) {
        registers->rip -= SYSCALL_INSTRUCTION_SIZE;
        vcpu_set_registers(&thread->vcpu, registers);
    }
}

void exit_for_syscall(struct thread *thread) {
    struct registers registers = vcpu_registers(&thread->vcpu);
    vcpu_leave_ring_0(&thread->vcpu);
    registers.r11 &= thread->vcpu.steps ? ~(uint64_t)FLAG_TRAP : ~0ULL;
    registers.rip = registers.rcx;
    registers.flags = registers.r11;
    if (!thread->syscall_entry) { /* Nothing is dispatched, so it is a host call. */
        vcpu_set_registers(&thread->vcpu, &registers);
        calls_serve(thread);
        return;
    }
    if (is_in_runtime(registers.rip) || is_in_vdso(registers.rip)) {
        raise_trap(thread, &registers);
        return;
    }
    if (!debugger_enter_syscall(thread, &registers)) {
        return;
    }
    registers.rip = thread->syscall_entry;
    registers.flags &= ~(uint64_t)FLAG_TRAP;
    vcpu_set_registers(&thread->vcpu, &registers);
}

static siginfo_t describe(int number, int code, guest_ptr address) {
    siginfo_t info;
    memset(&info, 0, sizeof info);
    info.si_signo = number;
    info.si_code = code;
    info.si_addr = (void *)address;
    return info;
}

static int arithmetic_cause(struct vcpu *vcpu, uint64_t vector) {
    /* By the bits of the status words, in the order in which Linux looks. */
    static const struct {
        uint32_t bits;
        int cause;
    } causes[] = {{0x01, FPE_FLTINV},
                  {0x04, FPE_FLTDIV},
                  {0x08, FPE_FLTOVF},
                  {0x12, FPE_FLTUND},
                  {0x20, FPE_FLTRES}};
    struct vector_state state;
    vcpu_vector_state(vcpu, &state);
    uint32_t unmasked = vector == VECTOR_X87 ? (uint32_t)(state.status & ~state.control)
                                             : state.mxcsr & ~(state.mxcsr >> 7);
    for (size_t i = 0; i < sizeof causes / sizeof *causes; i++) {
        if (unmasked & causes[i].bits) {
            return causes[i].cause;
        }
    }
    return FPE_FLTINV;
}

/* The signal is 0 if the page is there now. */
static siginfo_t serve_page_fault(struct fault fault) {
    int access = fault.code & PAGE_FAULT_BY_WRITE ? PROT_WRITE : PROT_READ;
    switch (memory_fault(fault.address, fault.code & PAGE_FAULT_BY_FETCH ? PROT_EXEC : access)) {
    case FAULT_REPAIRED:
        return describe(0, 0, 0);
    case FAULT_ABSENT:
        return describe(SIGBUS, BUS_ADRERR, fault.address);
    case FAULT_FORBIDDEN:
        return describe(SIGSEGV, SEGV_ACCERR, fault.address);
    default:
        return describe(SIGSEGV, SEGV_MAPERR, fault.address);
    }
}

static siginfo_t signal_for(struct vcpu *vcpu, struct fault fault, guest_ptr rip) {
    switch (fault.vector) {
    case VECTOR_PAGE_FAULT:
        return serve_page_fault(fault);
    case VECTOR_DIVIDE:
        return describe(SIGFPE, FPE_INTDIV, rip);
    case VECTOR_X87:
    case VECTOR_SIMD:
        return describe(SIGFPE, arithmetic_cause(vcpu, fault.vector), rip);
    case VECTOR_DEBUG:
        return describe(SIGTRAP, TRAP_TRACE, rip);
    case VECTOR_BREAKPOINT:
        return describe(SIGTRAP, SI_KERNEL, 0);
    case VECTOR_INVALID_OPCODE:
        return describe(SIGILL, ILL_ILLOPN, rip);
    case VECTOR_ALIGNMENT:
        return describe(SIGBUS, BUS_ADRALN, 0);
    case VECTOR_SEGMENT_ABSENT:
    case VECTOR_STACK:
        return describe(SIGBUS, SI_KERNEL, 0);
    default:
        return describe(SIGSEGV, SI_KERNEL, 0);
    }
}

static void raise_fault(struct thread *thread, const siginfo_t *info, struct fault fault) {
    if (!debugger_takes_fault(thread, info)) {
        signals_force(thread, info, fault, info->si_signo != SIGTRAP); /* That one has run. */
    }
}

/* True if it was a uprobe, and the guest goes on with the instruction that it hid. */
static bool passes_breakpoint(struct thread *thread, struct registers *registers) {
    guest_ptr address = registers->rip - 1;
    if (thread->process->is_debugged && breakpoint_exists(address)) {
        return false;
    }
    enum breakpoint_owner owner = uprobe_remove(address);
    if (owner == OWNER_UPROBE) {
        registers->rip = address;
    } else if (owner == OWNER_UNKNOWN && !signals_can_handle(thread, SIGTRAP)) {
        monitor_warn("a process has hit a breakpoint in code that it may have changed. Unless it "
                     "set that itself, the cause is a uprobe of the host's, which the kvm engine "
                     "cannot take out there");
    }
    return owner == OWNER_UPROBE;
}

void exit_for_exception(struct thread *thread) {
    struct vcpu *vcpu = &thread->vcpu;
    struct registers registers = vcpu_registers(vcpu);
    struct exception_frame frame = system_area->vcpus[vcpu->index].frame;
    /* The instruction pointer is past the stub's one byte. */
    struct fault fault = {.vector = registers.rip - 1 - SYSTEM_ADDRESS_OF(exception_stubs)};
    if (fault.vector >= EXCEPTION_COUNT) {
        monitor_fail("explain why a vCPU halted", 0);
    }
    guest_ptr fault_address = vcpu_leave_ring_0(vcpu);
    fault.code = VECTORS_WITH_A_CODE >> fault.vector & 1 ? frame.code : 0;
    fault.address = fault.vector == VECTOR_PAGE_FAULT ? fault_address : 0;
    registers.rip = frame.rip;
    registers.rsp = frame.rsp;
    registers.flags = frame.flags;
    /* The i386 entry point answers as it does in the userspace engine. */
    bool is_int_80 = fault.vector == VECTOR_PROTECTION && fault.code == PROTECTION_CODE_OF_INT_80;
    if (is_int_80) {
        registers.rip += INT_INSTRUCTION_SIZE;
        registers.rax = (uint64_t)-ENOSYS;
    }
    bool is_uprobe = fault.vector == VECTOR_BREAKPOINT && passes_breakpoint(thread, &registers);
    vcpu_set_registers(vcpu, &registers);
    siginfo_t info = signal_for(vcpu, fault, registers.rip);
    if (info.si_signo && !is_int_80 && !is_uprobe) {
        raise_fault(thread, &info, fault);
    }
}

void exit_for_missing_page(struct thread *thread) {
    if (++thread->missing_pages < MISSING_PAGES_BEFORE_SIGBUS) {
        memory_find_absent_page();
        return;
    }
    vcpu_leave_ring_0(&thread->vcpu); /* A host short of memory can fail a stub's page too. */
    siginfo_t info = describe(SIGBUS, BUS_ADRERR, 0);
    raise_fault(thread, &info, (struct fault){.vector = VECTOR_PAGE_FAULT});
}

void exit_for_bad_instruction(struct thread *thread) {
    siginfo_t info = describe(SIGILL, ILL_ILLOPN, vcpu_registers(&thread->vcpu).rip);
    vcpu_leave_ring_0(&thread->vcpu);
    raise_fault(thread, &info, (struct fault){.vector = VECTOR_INVALID_OPCODE});
}
