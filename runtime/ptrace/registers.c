#include "ptrace/registers.h"

#include "segment_bases.h"

#include <asm/prctl.h>

enum {
    USER_CODE_SEGMENT = 0x33,
    USER_DATA_SEGMENT = 0x2b,
    NO_CALL = -1,
};

/* The registers that have the same name in both layouts. */
#define EACH_REGISTER(copy)                                                                        \
    copy(r8), copy(r9), copy(r10), copy(r11), copy(r12), copy(r13), copy(r14), copy(r15),          \
        copy(rdi), copy(rsi), copy(rbp), copy(rbx), copy(rdx), copy(rax), copy(rcx), copy(rsp),    \
        copy(rip)

static uint64_t read_fs_base(void) {
    uint64_t base = 0;
    segment_bases_control(ARCH_GET_FS, (guest_ptr)&base);
    return base;
}

/* At rt_sigreturn's exit, and at a signal that has interrupted no call, Linux has no number. */
void registers_show(struct user_regs_struct *shown, const struct signal_context *context) {
    const struct thread *thread = current_thread();
    const struct registers *own = context ? &context->registers : &thread->registers;
    bool is_in_call = !context || thread->was_interrupted;
#define SHOW(name) .name = own->name
    *shown = (struct user_regs_struct){
        EACH_REGISTER(SHOW),
        .eflags = own->flags,
        .orig_rax = (uint64_t)(is_in_call ? thread->syscall : NO_CALL),
        .cs = USER_CODE_SEGMENT,
        .ss = USER_DATA_SEGMENT,
        .fs_base = read_fs_base(),
        .gs_base = thread->has_program_gs ? thread->program_gs : 0,
    };
    if (!context) {
        shown->rcx = own->rip;
        shown->r11 = own->flags;
    }
}

void registers_take(const struct user_regs_struct *shown, struct signal_context *context) {
    struct thread *thread = current_thread();
    struct registers *own = context ? &context->registers : &thread->registers;
#define TAKE(name) .name = shown->name
    *own = (struct registers){EACH_REGISTER(TAKE), .flags = shown->eflags};
    thread->syscall = (int)shown->orig_rax;
    if (shown->fs_base != read_fs_base()) {
        segment_bases_control(ARCH_SET_FS, shown->fs_base);
    }
    gs_set_for_program(shown->gs_base);
}
