#include "kvm/gdb/registers.h"

#include "kvm/machine.h"

enum {
    GENERAL_COUNT = 17,
    X87_COUNT = 8,
    TAG_EMPTY = 3,
    FEATURES_X87_AND_SSE = 3,
};

struct vector_registers {
    uint8_t x87[X87_COUNT][10];
    uint32_t control, status, tags, instruction_segment, instruction, operand_segment, operand,
        opcode;
    uint8_t xmm[16][16];
    uint32_t mxcsr;
} __attribute__((packed));

struct gdb_registers {
    uint64_t general[GENERAL_COUNT];
    uint32_t flags, cs, ss, ds, es, fs, gs;
    struct vector_registers vector;
    uint64_t syscall, fs_base, gs_base;
} __attribute__((packed));

static uint64_t *general_register(struct registers *of, int number) {
    uint64_t *const ordered[GENERAL_COUNT] = {
        &of->rax, &of->rbx, &of->rcx, &of->rdx, &of->rsi, &of->rdi, &of->rbp, &of->rsp, &of->r8,
        &of->r9,  &of->r10, &of->r11, &of->r12, &of->r13, &of->r14, &of->r15, &of->rip};
    return ordered[number];
}

static struct vector_registers read_vector_registers(struct vcpu *vcpu) {
    struct vector_state state;
    vcpu_vector_state(vcpu, &state);
    struct vector_registers shown = {.control = state.control,
                                     .status = state.status,
                                     .opcode = state.opcode,
                                     .instruction = (uint32_t)state.instruction,
                                     .operand = (uint32_t)state.operand,
                                     .mxcsr = state.mxcsr};
    for (int i = 0; i < X87_COUNT; i++) {
        memcpy(shown.x87[i], state.x87[i], sizeof shown.x87[i]);
        shown.tags |= state.tags >> i & 1 ? 0 : TAG_EMPTY << 2 * i;
    }
    memcpy(shown.xmm, state.xmm, sizeof shown.xmm);
    return shown;
}

static bool write_vector_registers(struct vcpu *vcpu, struct vector_registers given) {
    struct vector_state state;
    vcpu_vector_state(vcpu, &state);
    state.control = (uint16_t)given.control;
    state.status = (uint16_t)given.status;
    state.mxcsr = given.mxcsr;
    state.tags = 0;
    for (int i = 0; i < X87_COUNT; i++) {
        memcpy(state.x87[i], given.x87[i], sizeof given.x87[i]);
        state.tags |= (given.tags >> 2 * i & TAG_EMPTY) == TAG_EMPTY ? 0 : 1 << i;
    }
    memcpy(state.xmm, given.xmm, sizeof state.xmm);
    state.features_in_use |= FEATURES_X87_AND_SSE;
    return vcpu_set_vector_state(vcpu, &state) == 0;
}

void registers_describe(struct thread *thread, struct reply *reply) {
    struct watched *watched = &thread->watched;
    struct gdb_registers shown = {.flags = (uint32_t)watched->registers.flags,
                                  .cs = USER_CODE_SELECTOR,
                                  .ss = USER_DATA_SELECTOR,
                                  .syscall = watched->is_in_syscall ? watched->syscall : UINT64_MAX,
                                  .fs_base = watched->fs_base};
    for (int i = 0; i < GENERAL_COUNT; i++) {
        shown.general[i] = *general_register(&watched->registers, i);
    }
    bool is_parked = watched->place == PARKED;
    if (is_parked) {
        shown.vector = read_vector_registers(&thread->vcpu);
    }
    char *digits = reply->bytes + reply->size;
    add_hex(reply, &shown, sizeof shown);
    if (!is_parked) {
        memset(digits + 2 * offsetof(struct gdb_registers, vector), 'x', 2 * sizeof shown.vector);
    }
}

bool registers_replace(struct thread *thread, struct request *request) {
    struct gdb_registers given;
    for (size_t i = 0; i < sizeof given; i++) {
        if (!take_byte(request, (uint8_t *)&given + i)) {
            return false;
        }
    }
    if (thread->watched.place != PARKED || !write_vector_registers(&thread->vcpu, given.vector)) {
        return false;
    }
    for (int i = 0; i < GENERAL_COUNT; i++) {
        *general_register(&thread->watched.registers, i) = given.general[i];
    }
    thread->watched.registers.flags = given.flags;
    return true;
}
