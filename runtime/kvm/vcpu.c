/* Running a vCPU and changing its state. vcpu_setup.c creates it. */
#include "kvm/vcpu.h"

#include "ipc/cpu.h"
#include "kvm/counter.h"
#include "kvm/machine.h"

enum {
    FLAGS_ALWAYS_SET = 0x202, /* a reserved bit, and interrupts */
    FLAGS_OF_RING_3 = 0x250dd5,
    SEGMENT_CODE = 11,
    SEGMENT_DATA = 3,
    FEATURES_X87_AND_SSE = 3,
};

_Static_assert(sizeof(struct vector_state) == 4096, "the size of struct kvm_xsave");

static void control(const struct vcpu *vcpu, unsigned long request, void *argument) {
    monitor_must(host(SYS_ioctl, vcpu->fd, request, argument), "reach a vCPU's state");
}

#define MSR_CPU_NUMBER 0xc0000103

/* KVM refuses this where the processor has no instruction to read it. */
static void set_cpu_number_register(struct vcpu *vcpu, uint32_t number) {
    struct {
        uint32_t count;
        uint32_t padding;
        struct kvm_msr_entry entry;
    } registers = {.count = 1, .entry = {.index = MSR_CPU_NUMBER, .data = number}};
    host(SYS_ioctl, vcpu->fd, KVM_SET_MSRS, &registers);
    vcpu->cpu_told = number;
}

/* The runtime reads the CPU's number from the limit of a segment. The vDSO prefers RDPID. */
static void publish_cpu_number(struct vcpu *vcpu) {
    const uint64_t readable_data_of_ring_3 = 0x0040f50000000000;
    uint64_t limit = cpu_and_node();
    if (limit != vcpu->cpu_told) {
        set_cpu_number_register(vcpu, (uint32_t)limit);
    }
    system_area->vcpus[vcpu->index].segments[CPU_NUMBER_SELECTOR / 8] =
        readable_data_of_ring_3 | (limit & 0xffff) | (limit >> 16 & 0xf) << 48;
}

long vcpu_run(struct vcpu *vcpu) {
    publish_cpu_number(vcpu);
    counter_keep_shared(vcpu);
    long result = host(SYS_ioctl, vcpu->fd, KVM_RUN, 0);
    vcpu->is_inside_out = result == 0 && vcpu->run->exit_reason == KVM_EXIT_IO;
    return result;
}

/* Until then the instruction pointer is before the `out` on some hosts, and after it on others. */
void vcpu_finish_instruction(struct vcpu *vcpu) {
    if (vcpu->is_inside_out) {
        vcpu->run->immediate_exit = 1;
        vcpu_run(vcpu);
    }
}

struct guest_call vcpu_call(const struct vcpu *vcpu) {
    const struct kvm_regs *from = &vcpu->run->s.regs.regs;
    return (struct guest_call){from->rax,
                               {from->rdi, from->rsi, from->rdx, from->r10, from->r8, from->r9}};
}

void vcpu_set_result(struct vcpu *vcpu, long result) {
    vcpu->run->s.regs.regs.rax = (uint64_t)result;
    vcpu->run->kvm_dirty_regs |= KVM_SYNC_X86_REGS;
}

#define GENERAL_REGISTERS_OF(from)                                                                 \
    .rax = (from)->rax, .rbx = (from)->rbx, .rcx = (from)->rcx, .rdx = (from)->rdx,                \
    .rsi = (from)->rsi, .rdi = (from)->rdi, .rsp = (from)->rsp, .rbp = (from)->rbp,                \
    .r8 = (from)->r8, .r9 = (from)->r9, .r10 = (from)->r10, .r11 = (from)->r11,                    \
    .r12 = (from)->r12, .r13 = (from)->r13, .r14 = (from)->r14, .r15 = (from)->r15,                \
    .rip = (from)->rip

struct registers vcpu_registers(struct vcpu *vcpu) {
    vcpu_finish_instruction(vcpu);
    const struct kvm_regs *from = &vcpu->run->s.regs.regs;
    uint64_t hidden = vcpu->steps ? FLAG_TRAP : 0;
    return (struct registers){GENERAL_REGISTERS_OF(from), .flags = from->rflags & ~hidden};
}

void vcpu_set_registers(struct vcpu *vcpu, const struct registers *registers) {
    vcpu_finish_instruction(vcpu);
    uint64_t flags = (registers->flags & FLAGS_OF_RING_3) | FLAGS_ALWAYS_SET;
    vcpu->run->s.regs.regs = (struct kvm_regs){GENERAL_REGISTERS_OF(registers),
                                               .rflags = flags | (vcpu->steps ? FLAG_TRAP : 0)};
    /* A processor refuses to start at an address that is not canonical. This one faults. */
    if (registers->rip >> 47) {
        vcpu->run->s.regs.regs.rip = GUEST_END;
    }
    vcpu->run->kvm_dirty_regs |= KVM_SYNC_X86_REGS;
}

/* KVM is not asked to copy these out at each exit, which would slow down every host call. */
static struct kvm_sregs *special_registers(struct vcpu *vcpu) {
    struct kvm_sregs *special = &vcpu->run->s.regs.sregs;
    if (!(vcpu->run->kvm_dirty_regs & KVM_SYNC_X86_SREGS)) {
        control(vcpu, KVM_GET_SREGS, special);
        special->tr.type = task_segment_type; /* KVM always says busy. */
    }
    return special;
}

static struct kvm_segment flat_segment(uint16_t selector, uint8_t type) {
    return (struct kvm_segment){.limit = UINT32_MAX,
                                .selector = selector,
                                .type = type,
                                .present = 1,
                                .dpl = 3,
                                .db = type == SEGMENT_DATA,
                                .s = 1,
                                .l = type == SEGMENT_CODE,
                                .g = 1};
}

guest_ptr vcpu_leave_ring_0(struct vcpu *vcpu) {
    struct kvm_sregs *special = special_registers(vcpu);
    if (special->cs.selector != USER_CODE_SELECTOR || special->ss.dpl != 3) {
        special->cs = flat_segment(USER_CODE_SELECTOR, SEGMENT_CODE);
        special->ss = flat_segment(USER_DATA_SELECTOR, SEGMENT_DATA);
        vcpu->run->kvm_dirty_regs |= KVM_SYNC_X86_SREGS;
    }
    return special->cr2;
}

bool vcpu_is_between_instructions(struct vcpu *vcpu) {
    if (round_down(vcpu_registers(vcpu).rip, PAGE_BYTES) == SYSTEM_ADDRESS) {
        return false;
    }
    struct kvm_vcpu_events events = {0};
    control(vcpu, KVM_GET_VCPU_EVENTS, &events);
    if (events.exception.injected || events.exception.pending) {
        return false;
    }
    /* KVM does not show a breakpoint that it was delivering. This drops it, to be hit again. */
    control(vcpu, KVM_SET_VCPU_EVENTS, &events);
    return true;
}

struct segment_bases vcpu_bases(struct vcpu *vcpu) {
    const struct kvm_sregs *special = special_registers(vcpu);
    return (struct segment_bases){special->fs.base, special->gs.base};
}

void vcpu_set_bases(struct vcpu *vcpu, struct segment_bases bases) {
    struct kvm_sregs *special = special_registers(vcpu);
    special->fs.base = bases.fs;
    special->gs.base = bases.gs;
    vcpu->run->kvm_dirty_regs |= KVM_SYNC_X86_SREGS;
}

void vcpu_vector_state(struct vcpu *vcpu, struct vector_state *state) {
    control(vcpu, KVM_GET_XSAVE, state);
    state->features_in_use &= vector_features;
}

long vcpu_set_vector_state(struct vcpu *vcpu, struct vector_state *state) {
    static const struct vector_state initial = {
        .control = 0x37f, .mxcsr = 0x1f80, .features_in_use = FEATURES_X87_AND_SSE};
    if (state) {
        state->features_in_use &= vector_features;
    }
    return host(SYS_ioctl, vcpu->fd, KVM_SET_XSAVE, state ? state : &initial);
}
