/* A virtual processor. It belongs to one thread at a time, and stays for the next when that ends.
 */
#pragma once

#include "ipc/signal_context.h"
#include "kvm/guest.h"

#include <linux/kvm.h>

enum {
    FLAG_TRAP = 0x100,
    FLAG_DIRECTION = 0x400,
    FLAG_RESUME = 0x10000,
};

struct vcpu {
    uint32_t index;
    int fd;
    struct kvm_run *run; /* NULL until it is created */
    uint32_t cpu_told;   /* what RDPID gives */
    bool is_inside_out;  /* KVM has yet to finish the `out` that it exited on */
    bool steps;          /* The trap flag is set for a debugger, and hidden from everyone else. */

    uint64_t counter_checked; /* when counter.c last did, by the host's counter */
};

/* The processor's XSAVE format. */
struct vector_state {
    _Alignas(16) uint16_t control;
    uint16_t status;
    uint16_t tags;
    uint16_t opcode;
    uint64_t instruction;
    uint64_t operand;
    uint32_t mxcsr;
    uint32_t mxcsr_mask;
    uint8_t x87[8][16];
    uint8_t xmm[16][16];
    uint8_t reserved[48];
    struct {
        uint32_t magic;
        uint32_t size_with_trailer;
        uint64_t features;
        uint32_t size;
        uint32_t unused[7];
    } note; /* what Linux says about it in a signal frame */
    uint64_t features_in_use;
    uint8_t rest[3576];
};

struct segment_bases {
    uint64_t fs;
    uint64_t gs;
};

/* What the guest's processors have beyond the basics, and how much of a vector_state that fills. */
extern uint64_t vector_features;
extern uint32_t vector_state_size;

/* The type that the processor itself keeps for a loaded task: busy, except on AMD's. */
extern uint8_t task_segment_type;

void vcpus_prepare(void);

/* Needs the memory lock. Returns 0 or -errno. */
long vcpu_create(struct vcpu *vcpu);
void vcpu_destroy(struct vcpu *vcpu);

/* Returns 0 or -errno. The reason for the exit is in `run`. */
long vcpu_run(struct vcpu *vcpu);

/* Whatever reads or replaces all the registers does this by itself. */
void vcpu_finish_instruction(struct vcpu *vcpu);

/* The quick pair, for a host call. */
struct guest_call vcpu_call(const struct vcpu *vcpu);
void vcpu_set_result(struct vcpu *vcpu, long result);

struct registers vcpu_registers(struct vcpu *vcpu);
void vcpu_set_registers(struct vcpu *vcpu, const struct registers *registers);

/* Puts it in ring 3, and returns the address of its last page fault. */
guest_ptr vcpu_leave_ring_0(struct vcpu *vcpu);

/* False if it was stopped on its way to an exit, which it must then be left to reach. */
bool vcpu_is_between_instructions(struct vcpu *vcpu);

struct segment_bases vcpu_bases(struct vcpu *vcpu);
void vcpu_set_bases(struct vcpu *vcpu, struct segment_bases bases);

void vcpu_vector_state(struct vcpu *vcpu, struct vector_state *state);
/* Gives -EINVAL for a state that the processor would refuse. NULL is the initial one. */
long vcpu_set_vector_state(struct vcpu *vcpu, struct vector_state *state);
