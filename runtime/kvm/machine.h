/*
 * The virtual machine of one address space: no kernel, no devices, no interrupts.
 *
 * Its physical memory is the system area, the host's vDSO, and the chunks of the guest's addresses
 * that have been touched. Nothing else of the monitor's is in it. Ring 0 runs one instruction at a
 * time, and that instruction exits. Changes need the memory lock.
 */
#pragma once

#include "kvm/guest.h"

enum {
    MAX_VCPUS = 1024,
    MAX_PAGE_TABLES = 31 * 1024, /* each maps 2 MiB */
    ENTRIES_PER_TABLE = 512,
    EXCEPTION_COUNT = 32,
    SYSCALL_PORT = 0x11,
    CHUNK_BYTES = 64 << 20,

    /* As in Linux, because a program can read them. */
    KERNEL_CODE_SELECTOR = 0x10,
    USER_DATA_SELECTOR = 0x2b,
    USER_CODE_SELECTOR = 0x33,
    TASK_SELECTOR = 0x40,
    CPU_NUMBER_SELECTOR = 0x7b,
};

/* Where the guest's page tables put the system area, and the vDSO somewhere after VDSO_ADDRESS. */
#define SYSTEM_ADDRESS (GUEST_END + (1ULL << 30))
#define VDSO_ADDRESS (GUEST_END + (2ULL << 30))
#define SYSTEM_ADDRESS_OF(member) (SYSTEM_ADDRESS + offsetof(struct system_area, member))

struct task_state {
    uint32_t reserved;
    uint64_t ring_stacks[4];
    uint64_t interrupt_stacks[8];
    uint16_t unused;
    uint16_t port_map_offset;
    uint8_t closed_ports[4];
} __attribute__((packed));

/* As the processor pushes it. Only some exceptions have a code. */
struct exception_frame {
    uint64_t code, rip, cs, flags, rsp, ss;
};

struct vcpu_page {
    _Alignas(PAGE_BYTES) uint64_t segments[16];
    struct task_state task;
    _Alignas(16) struct exception_frame frame; /* the whole of ring 0's stack */
};

/* At physical address 0. Ring 3 can read the stubs and nothing else. */
struct system_area {
    _Alignas(PAGE_BYTES) uint8_t exception_stubs[EXCEPTION_COUNT];
    uint8_t syscall_stub[4];
    _Alignas(PAGE_BYTES) uint64_t gates[EXCEPTION_COUNT][2];
    struct vcpu_page vcpus[MAX_VCPUS];
    _Atomic uint64_t tables[MAX_PAGE_TABLES][ENTRIES_PER_TABLE];
};

extern struct system_area *system_area;
extern int machine_fd;

void machine_create(void);

/* In a forked child: a machine of its own, over its copy of the same memory. */
void machine_recreate(void);

/* The physical address for a guest's address. Its chunk joins the machine at the first use. */
uint64_t machine_physical_address(guest_ptr address);

/* Lets the machine read these pages of the host's, and returns their physical address. */
uint64_t machine_add_vdso(uintptr_t start, size_t size);
