/*
 * Gives a thread the stack that the runtime's handler runs on. The filter has no sigaltstack,
 * because rt_sigreturn loads a stack too, and a mask along with it.
 */
#include "signals/signals.h"
#include "signals/vectors.h"

void gate_load_context(struct signal_context *context);

void signals_open_thread(void) {
    struct thread *thread = current_thread();
    stack_t stack = {.ss_sp = block_of(thread)->signal_stack, .ss_size = SIGNAL_STACK_SIZE};
    if (runs_in_vm) {
        host(SYS_sigaltstack, &stack);
        signals_unblock_all();
        return;
    }
    struct signal_context context = {.stack = stack, .mask = thread->mask & ~RUNTIME_SIGNALS};
    struct vector_state inherited = {0};
    vectors_save(&inherited);
    gate_load_context(&context);
    vectors_restore(&inherited);
}
