#include "kvm/machine.h"

#include "ipc/pinned_fds.h"

#include <linux/kvm.h>

enum {
    SYSTEM_SLOT,
    VDSO_SLOT,
    FIRST_CHUNK_SLOT,

    MAX_CHUNKS = 4096, /* Their physical addresses fit in 39 bits. */
    VECTOR_BREAKPOINT = 3,
    OPCODE_HALT = 0xf4,
    OPCODE_OUT = 0xe6,
    GATE_FOR_PROCESSOR = 0x8e,
    GATE_FOR_RING_3 = 0xee,
    ON_FIRST_INTERRUPT_STACK = 1,
};

static const uint64_t vdso_physical = 1ULL << 30;
static const uint64_t chunks_physical = 1ULL << 32; /* above where KVM expects devices */

struct system_area *system_area;
int machine_fd;

static guest_ptr chunks[MAX_CHUNKS];
static uint32_t chunk_count;
static struct kvm_userspace_memory_region vdso;

static void add_slot(struct kvm_userspace_memory_region slot) {
    monitor_must(host(SYS_ioctl, machine_fd, KVM_SET_USER_MEMORY_REGION, &slot),
                 "give memory to the virtual machine");
}

static uint64_t chunk_physical(uint32_t index) {
    return chunks_physical + (uint64_t)index * CHUNK_BYTES;
}

static void add_chunk(uint32_t index) {
    add_slot((struct kvm_userspace_memory_region){.slot = FIRST_CHUNK_SLOT + index,
                                                  .guest_phys_addr = chunk_physical(index),
                                                  .memory_size = CHUNK_BYTES,
                                                  .userspace_addr = chunks[index]});
}

static void open_machine(void) {
    long fd;
    do {
        fd = host(SYS_ioctl, KVM_FD, KVM_CREATE_VM, 0);
    } while (fd == -EINTR);
    machine_fd = (int)monitor_must(fd, "create a virtual machine");
    add_slot((struct kvm_userspace_memory_region){.slot = SYSTEM_SLOT,
                                                  .memory_size = sizeof *system_area,
                                                  .userspace_addr = (uintptr_t)system_area});
}

/* An exception halts at a place that tells its number. A `syscall` writes to a port. */
static void write_stubs(void) {
    for (uint64_t vector = 0; vector < EXCEPTION_COUNT; vector++) {
        uint64_t stub = SYSTEM_ADDRESS_OF(exception_stubs) + vector;
        uint64_t kind = vector == VECTOR_BREAKPOINT ? GATE_FOR_RING_3 : GATE_FOR_PROCESSOR;
        system_area->exception_stubs[vector] = OPCODE_HALT;
        system_area->gates[vector][0] = (stub & 0xffff) | (uint64_t)KERNEL_CODE_SELECTOR << 16 |
                                        (uint64_t)ON_FIRST_INTERRUPT_STACK << 32 | kind << 40 |
                                        (stub >> 16 & 0xffff) << 48;
        system_area->gates[vector][1] = stub >> 32;
    }
    const uint8_t syscall_stub[] = {OPCODE_OUT, SYSCALL_PORT, OPCODE_HALT, OPCODE_HALT};
    memcpy(system_area->syscall_stub, syscall_stub, sizeof syscall_stub);
}

void machine_create(void) {
    system_area = (struct system_area *)monitor_must(host_map(sizeof *system_area, -1),
                                                     "map memory for page tables");
    write_stubs();
    open_machine();
}

void machine_recreate(void) {
    host(SYS_close, machine_fd);
    open_machine();
    if (vdso.memory_size) {
        add_slot(vdso);
    }
    for (uint32_t index = 0; index < chunk_count; index++) {
        add_chunk(index);
    }
}

uint64_t machine_physical_address(guest_ptr address) {
    guest_ptr chunk = round_down(address, CHUNK_BYTES);
    uint32_t index = 0;
    while (index < chunk_count && chunks[index] != chunk) {
        index++;
    }
    if (index == MAX_CHUNKS || chunk >= GUEST_END) {
        monitor_fail("let a process touch more than 4,096 separate 64 MiB of addresses", 0);
    }
    if (index == chunk_count) {
        chunks[index] = chunk;
        add_chunk(index);
        chunk_count++;
    }
    return chunk_physical(index) + (address - chunk);
}

uint64_t machine_add_vdso(uintptr_t start, size_t size) {
    vdso = (struct kvm_userspace_memory_region){.slot = VDSO_SLOT,
                                                .flags = KVM_MEM_READONLY,
                                                .guest_phys_addr = vdso_physical,
                                                .memory_size = size,
                                                .userspace_addr = start};
    add_slot(vdso);
    return vdso_physical;
}
