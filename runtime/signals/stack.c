/*
 * Gives a thread the stack that the runtime's handler runs on. The filter has no sigaltstack,
 * because rt_sigreturn loads a stack too, and a mask along with it.
 */
#include "signals/signals.h"
#include "tables.h"

enum {
    /* x87, SSE, AVX, AVX-512, protection keys and APX: all that Linux lets a child inherit. */
    INHERITED_FEATURES = 0x802e7,
    VECTOR_STATE_SIZE = 3072, /* They end at byte 2,696. */
};

struct vector_state {
    _Alignas(64) char bytes[VECTOR_STATE_SIZE];
};

void gate_load_context(struct signal_context *context);

static void save_vectors(struct vector_state *state) {
    if (shared->boot.has_xsave) {
        __asm__ volatile("xsave64 %0" : "+m"(*state) : "a"(INHERITED_FEATURES), "d"(0));
    } else {
        __asm__ volatile("fxsave64 %0" : "+m"(*state));
    }
}

static void restore_vectors(const struct vector_state *state) {
    if (shared->boot.has_xsave) {
        __asm__ volatile("xrstor64 %0" : : "m"(*state), "a"(INHERITED_FEATURES), "d"(0));
    } else {
        __asm__ volatile("fxrstor64 %0" : : "m"(*state));
    }
}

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
    save_vectors(&inherited);
    gate_load_context(&context);
    restore_vectors(&inherited);
}
