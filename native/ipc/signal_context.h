/* Linux's structures for signals on x86-64, which differ from the C library's. */
#pragma once

#include <signal.h>
#include <stdint.h>

#define SIGNAL_BIT(number) (1ULL << ((number)-1))
#define UNBLOCKABLE_SIGNALS (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

enum {
    SIGNAL_COUNT = 64,
    HANDLER_DEFAULT = 0,
    HANDLER_IGNORE = 1,
    ACTION_HAS_RESTORER = 0x04000000,
    TRAP_BY_USER_DISPATCH = 2, /* si_code */
    /* The si_code that SI_TKILL travels as. Linux lets a thread claim that one only to itself. */
    SENT_TO_THREAD = -0x746b696c,
    RED_ZONE = 128,
    SYSCALL_INSTRUCTION_SIZE = 2,
    VECTOR_STATE_MAGIC = 0x46505853,
};

/* In the order of the kernel's signal frame. */
struct registers {
    uint64_t r8, r9, r10, r11, r12, r13, r14, r15;
    uint64_t rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, flags;
};

/* In the layout of rt_sigaction. */
struct signal_action {
    uintptr_t handler;
    uint64_t flags;
    uintptr_t restorer;
    uint64_t mask;
};

/* The kernel's struct ucontext. */
struct signal_context {
    uint64_t flags;
    uint64_t link;
    stack_t stack;
    struct registers registers;
    uint64_t segments_and_fault[5];
    uintptr_t vector_state;
    uint64_t reserved[8];
    uint64_t mask;
};

struct signal_frame {
    uintptr_t return_address;
    struct signal_context context;
    siginfo_t info;
};
