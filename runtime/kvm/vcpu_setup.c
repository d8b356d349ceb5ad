/* Creates a vCPU that is already in long mode, with the features that the host gives programs. */
#include "ipc/monitor.h"
#include "ipc/pinned_fds.h"
#include "kvm/counter.h"
#include "kvm/machine.h"
#include "kvm/page_tables.h"
#include "kvm/vcpu.h"

#include <asm/processor-flags.h>
#include <cpuid.h>
#include <sys/mman.h>

enum {
    MAX_CPUID_ENTRIES = 256,
    CPUID_VENDOR = 0,
    CPUID_BASIC_FEATURES = 1,
    CPUID_MORE_FEATURES = 7,
    CPUID_VECTOR_STATE = 0xd,
    FEATURES_UP_TO_AVX_512 = 0xe7, /* Protection keys and AMX need a kernel's help. */
    FIRST_EXTENDED_FEATURE = 2,
    BASIC_VECTOR_STATE_SIZE = 576,

    EFER_SYSCALL_LONG_MODE_NO_EXECUTE = 0xd01,
    FLAGS_CLEARED_BY_SYSCALL = 0x47700,
    SEGMENT_TASK = 9,
    SEGMENT_BUSY_TASK = 11,
    RUN_AREA_BYTES = 2 * PAGE_BYTES, /* struct kvm_run, and the page for the data of ports */
};

#define MSR_SYSCALL_SEGMENTS 0xc0000081
#define MSR_SYSCALL_TARGET 0xc0000082
#define MSR_SYSCALL_FLAG_MASK 0xc0000084

uint64_t vector_features = 3;
uint32_t vector_state_size = BASIC_VECTOR_STATE_SIZE;
uint8_t task_segment_type = SEGMENT_BUSY_TASK;

static struct {
    uint32_t count;
    uint32_t padding;
    struct kvm_cpuid_entry2 entries[MAX_CPUID_ENTRIES];
} cpuid = {.count = MAX_CPUID_ENTRIES};

static uint64_t cr4 = X86_CR4_PAE | X86_CR4_OSFXSR | X86_CR4_OSXMMEXCPT;

static struct kvm_cpuid_entry2 offered(uint32_t leaf, uint32_t index) {
    for (uint32_t i = 0; i < cpuid.count; i++) {
        if (cpuid.entries[i].function == leaf && cpuid.entries[i].index == index) {
            return cpuid.entries[i];
        }
    }
    return (struct kvm_cpuid_entry2){0};
}

/* Some hosts leave a feature out of KVM's list and still show it to the guest, so ask the CPU. */
static struct kvm_cpuid_entry2 present(uint32_t leaf, uint32_t index) {
    struct kvm_cpuid_entry2 entry = {0};
    __cpuid_count(leaf, index, entry.eax, entry.ebx, entry.ecx, entry.edx);
    return entry;
}

static void choose_vector_features(void) {
    cr4 |= X86_CR4_OSXSAVE;
    vector_features |= offered(CPUID_VECTOR_STATE, 0).eax & FEATURES_UP_TO_AVX_512;
    for (uint32_t feature = FIRST_EXTENDED_FEATURE; vector_features >> feature; feature++) {
        if (vector_features >> feature & 1) {
            struct kvm_cpuid_entry2 place = present(CPUID_VECTOR_STATE, feature);
            vector_state_size = place.ebx + place.eax;
        }
    }
}

void vcpus_prepare(void) {
    monitor_must(host(SYS_ioctl, KVM_FD, KVM_GET_SUPPORTED_CPUID, &cpuid),
                 "learn the processor's features");
    if (present(CPUID_BASIC_FEATURES, 0).ecx & bit_OSXSAVE) {
        choose_vector_features();
    }
    if (present(CPUID_VENDOR, 0).ebx == signature_AMD_ebx) {
        task_segment_type = SEGMENT_TASK;
    }
    if (present(CPUID_MORE_FEATURES, 0).ebx & bit_FSGSBASE) {
        cr4 |= X86_CR4_FSGSBASE;
    }
    page_tables_set(SYSTEM_ADDRESS, 0, PROT_READ | PROT_EXEC);
    page_tables_set(SYSTEM_ADDRESS_OF(gates), offsetof(struct system_area, gates),
                    PROT_READ | ONLY_RING_0);
}

/* Returns the page's address in the guest. */
static uint64_t write_own_page(uint32_t index) {
    uint64_t physical = offsetof(struct system_area, vcpus) + index * sizeof(struct vcpu_page);
    uint64_t address = SYSTEM_ADDRESS + physical;
    struct vcpu_page *page = &system_area->vcpus[index];
    page->segments[KERNEL_CODE_SELECTOR / 8] = 0x00af9b000000ffff;
    page->segments[KERNEL_CODE_SELECTOR / 8 + 1] = 0x00cf93000000ffff;
    page->segments[USER_DATA_SELECTOR / 8] = 0x00cff3000000ffff;
    page->segments[USER_CODE_SELECTOR / 8] = 0x00affb000000ffff;
    uint64_t stack_top = address + offsetof(struct vcpu_page, frame) + sizeof page->frame;
    page->task.ring_stacks[0] = stack_top;
    page->task.interrupt_stacks[0] = stack_top;
    page->task.port_map_offset = offsetof(struct task_state, closed_ports);
    memset(page->task.closed_ports, 0xff, sizeof page->task.closed_ports);
    /* Under PVM a `syscall` reaches its stub in ring 3, so that port is open as well. */
    page->task.closed_ports[MONITOR_PORT / 8] ^= 1 << MONITOR_PORT % 8;
    page->task.closed_ports[SYSCALL_PORT / 8] ^= 1 << SYSCALL_PORT % 8;
    page_tables_set(address, physical, PROT_READ | PROT_WRITE | ONLY_RING_0);
    return address;
}

static void configure(const struct vcpu *vcpu, unsigned long request, const void *argument) {
    monitor_must(host(SYS_ioctl, vcpu->fd, request, argument), "set up a vCPU");
}

static void enter_long_mode(const struct vcpu *vcpu) {
    uint64_t page = write_own_page(vcpu->index);
    struct kvm_sregs special = {0};
    configure(vcpu, KVM_GET_SREGS, &special);
    special.cr0 =
        X86_CR0_PE | X86_CR0_MP | X86_CR0_ET | X86_CR0_NE | X86_CR0_WP | X86_CR0_AM | X86_CR0_PG;
    special.cr3 = offsetof(struct system_area, tables);
    special.cr4 = cr4;
    special.efer = EFER_SYSCALL_LONG_MODE_NO_EXECUTE;
    special.ds = special.es = special.fs = special.gs = special.ldt =
        (struct kvm_segment){.unusable = 1};
    special.tr = (struct kvm_segment){.base = page + offsetof(struct vcpu_page, task),
                                      .limit = sizeof(struct task_state) - 1,
                                      .selector = TASK_SELECTOR,
                                      .type = task_segment_type,
                                      .present = 1};
    special.gdt =
        (struct kvm_dtable){.base = page, .limit = sizeof system_area->vcpus->segments - 1};
    special.idt = (struct kvm_dtable){.base = SYSTEM_ADDRESS_OF(gates),
                                      .limit = sizeof system_area->gates - 1};
    vcpu->run->s.regs.sregs = special;
    vcpu->run->kvm_dirty_regs = KVM_SYNC_X86_SREGS;
}

static void enable_syscall_instruction(const struct vcpu *vcpu) {
    struct {
        uint32_t count;
        uint32_t padding;
        struct kvm_msr_entry entries[3];
    } registers = {
        .count = 3,
        .entries = {{.index = MSR_SYSCALL_SEGMENTS, .data = (uint64_t)KERNEL_CODE_SELECTOR << 32},
                    {.index = MSR_SYSCALL_TARGET, .data = SYSTEM_ADDRESS_OF(syscall_stub)},
                    {.index = MSR_SYSCALL_FLAG_MASK, .data = FLAGS_CLEARED_BY_SYSCALL}}};
    if (host(SYS_ioctl, vcpu->fd, KVM_SET_MSRS, &registers) != registers.count) {
        monitor_fail("enable a vCPU's syscall instruction", 0);
    }
}

long vcpu_create(struct vcpu *vcpu) {
    long fd = host(SYS_ioctl, machine_fd, KVM_CREATE_VCPU, vcpu->index);
    if (fd < 0) {
        return fd;
    }
    vcpu->fd = (int)fd;
    vcpu->run = (struct kvm_run *)monitor_must(host_map(RUN_AREA_BYTES, vcpu->fd), "map a vCPU");
    vcpu->run->kvm_valid_regs = KVM_SYNC_X86_REGS;
    configure(vcpu, KVM_SET_CPUID2, &cpuid);
    if (cr4 & X86_CR4_OSXSAVE) {
        configure(vcpu, KVM_SET_XCRS,
                  &(struct kvm_xcrs){.nr_xcrs = 1, .xcrs = {{.value = vector_features}}});
    }
    enter_long_mode(vcpu);
    vcpu_leave_ring_0(vcpu);
    /* At once, because KVM checks what follows against the mode. */
    configure(vcpu, KVM_SET_SREGS, &vcpu->run->s.regs.sregs);
    vcpu->run->kvm_dirty_regs = 0;
    enable_syscall_instruction(vcpu);
    counter_share(vcpu);
    return 0;
}

void vcpu_destroy(struct vcpu *vcpu) {
    if (vcpu->run) {
        host(SYS_munmap, vcpu->run, RUN_AREA_BYTES);
        host(SYS_close, vcpu->fd);
    }
    *vcpu = (struct vcpu){.index = vcpu->index};
}
