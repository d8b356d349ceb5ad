#include "signals/uprobes.h"

#include "guest_memory.h"
#include "signals/signals.h"

#include <asm/processor-flags.h>
#include <linux/prctl.h>

enum {
    CALL_URETPROBE = 335,
    CALL_UPROBE = 336,
    POP_RAX = 0x58,
};

/* A program that makes these calls itself is refused, as the catalogue says. */
static bool is_trampoline(const struct registers *registers) {
    static const uint8_t ending[] = {0x41, 0x5b, 0x59, 0xc3}; /* pop %r11; pop %rcx; ret */
    uint8_t code[1 + sizeof ending];
    if ((registers->rax != CALL_URETPROBE && registers->rax != CALL_UPROBE) ||
        copy_in(code, registers->rip, sizeof code) < 0) {
        return false;
    }
    return memcmp(code[0] == POP_RAX ? code + 1 : code, ending, sizeof ending) == 0;
}

bool uprobe_start_step(struct thread *thread, struct signal_context *context) {
    struct registers *registers = &context->registers;
    if (!is_trampoline(registers)) {
        return false;
    }
    signals_take_traps();
    thread->uprobe_step = (struct uprobe_step){
        .is_active = true,
        .trap_flag = registers->flags & X86_EFLAGS_TF,
        .mask = context->mask,
    };
    registers->rip -= SYSCALL_INSTRUCTION_SIZE;
    registers->flags |= X86_EFLAGS_TF;
    context->mask = ~SIGNAL_BIT(SIGTRAP);
    host(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF);
    return true;
}

/* A SIGTRAP that someone has sent ends the step too. If the call is still to come, it traps again.
 */
bool uprobe_end_step(struct thread *thread, const siginfo_t *info, struct signal_context *context) {
    struct uprobe_step *step = &thread->uprobe_step;
    if (!step->is_active) {
        return false;
    }
    thread_arm_dispatch();
    step->is_active = false;
    context->registers.flags = (context->registers.flags & ~X86_EFLAGS_TF) | step->trap_flag;
    context->mask = step->mask;
    return info->si_code == TRAP_TRACE;
}
