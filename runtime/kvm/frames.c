/* Signal frames in guest memory, laid out as Linux does. */
#include "kvm/gdb/debugger.h"
#include "kvm/machine.h"
#include "kvm/signals.h"

enum {
    VECTOR_STATE_TRAILER = 0x46505845,
    CONTEXT_HAS_XSAVE_AND_SEGMENTS = 7,
    FEATURES_X87_AND_SSE = 3,
};

static guest_ptr choose_stack(const struct thread *thread, const struct signal_action *action,
                              guest_ptr rsp) {
    guest_ptr bottom = (guest_ptr)thread->signal_stack.ss_sp;
    size_t size = thread->signal_stack.ss_size;
    bool is_on_it = rsp > bottom && rsp - bottom <= size;
    return action->flags & SA_ONSTACK && size && !is_on_it ? bottom + size : rsp - RED_ZONE;
}

/* Returns where it is, or 0. */
static guest_ptr push_vector_state(struct vcpu *vcpu, guest_ptr top) {
    const uint32_t trailer = VECTOR_STATE_TRAILER;
    struct vector_state state;
    vcpu_vector_state(vcpu, &state);
    memset(&state.note, 0, sizeof state.note);
    state.note.magic = VECTOR_STATE_MAGIC;
    state.note.size = vector_state_size;
    state.note.size_with_trailer = vector_state_size + sizeof trailer;
    state.note.features = vector_features;
    state.features_in_use |= FEATURES_X87_AND_SSE;
    memcpy((char *)&state + vector_state_size, &trailer, sizeof trailer);
    guest_ptr address = round_down(top - state.note.size_with_trailer, 64);
    return guest_write(address, &state, state.note.size_with_trailer) < 0 ? 0 : address;
}

/* The vector registers stay as they are: the handler is the runtime's, which uses none. */
bool frame_push(struct thread *thread, const struct signal_action *action, const siginfo_t *info,
                struct fault fault) {
    struct registers registers = vcpu_registers(&thread->vcpu);
    debugger_leave_program(thread, &registers);
    guest_ptr state = push_vector_state(&thread->vcpu, choose_stack(thread, action, registers.rsp));
    struct signal_frame frame = {
        .return_address = action->restorer,
        .context = {.flags = CONTEXT_HAS_XSAVE_AND_SEGMENTS,
                    .stack = {thread->signal_stack.ss_sp, 0, thread->signal_stack.ss_size},
                    .registers = registers,
                    .segments_and_fault = {USER_CODE_SELECTOR | (uint64_t)USER_DATA_SELECTOR << 48,
                                           fault.code, fault.vector, thread->mask, fault.address},
                    .vector_state = state,
                    .mask = thread->mask},
        .info = *info};
    /* The padding after the flags is the monitor's stack. */
    memset(&frame.context.stack.ss_flags, 0, sizeof(uint64_t));
    guest_ptr address = round_down(state - sizeof frame, 16) - 8;
    if (!state || guest_write(address, &frame, sizeof frame) < 0) {
        return false;
    }
    registers.rip = action->handler;
    registers.rsp = address;
    registers.rdi = (uint64_t)info->si_signo;
    registers.rsi = address + offsetof(struct signal_frame, info);
    registers.rdx = address + offsetof(struct signal_frame, context);
    registers.rax = 0;
    registers.flags &= ~(uint64_t)(FLAG_TRAP | FLAG_DIRECTION | FLAG_RESUME);
    vcpu_set_registers(&thread->vcpu, &registers);
    return true;
}

static bool pop_vector_state(struct vcpu *vcpu, guest_ptr address) {
    struct vector_state state = {0};
    if (!address) {
        return vcpu_set_vector_state(vcpu, NULL) == 0;
    }
    if (guest_read(&state, address, vector_state_size) < 0) {
        return false;
    }
    if (state.note.magic != VECTOR_STATE_MAGIC) {
        memset(state.rest, 0, sizeof state.rest);
        state.features_in_use = FEATURES_X87_AND_SSE;
    }
    return vcpu_set_vector_state(vcpu, &state) == 0;
}

bool frame_pop(struct thread *thread) {
    struct signal_context context;
    if (guest_read(&context, vcpu_registers(&thread->vcpu).rsp, sizeof context) < 0 ||
        !pop_vector_state(&thread->vcpu, context.vector_state)) {
        return false;
    }
    vcpu_set_registers(&thread->vcpu, &context.registers);
    thread->mask = context.mask & ~UNBLOCKABLE_SIGNALS;
    return true;
}
