/* The monitor's start, and its only `syscall` instructions. */
#include "kvm/layout.h"

#include <asm/unistd.h>

#define ARCH_SET_FS 0x1002

.macro symbol name
    .globl \name
    .hidden \name
\name:
.endm

    .text
    .globl _start
_start:
    /* Compiled code reads its stack guard through %fs, so that must point somewhere. */
    mov $__NR_arch_prctl, %eax
    mov $ARCH_SET_FS, %edi
    lea before_any_thread(%rip), %rsi
    syscall
    mov %rsp, %rdi
    call monitor_start
    ud2

symbol host_call
    mov %rcx, %r10
    mov 8(%rsp), %rax
    syscall
    ret

/* The signal handler moves execution from between the two labels to host_call_not_started. */
symbol host_call_if_calm
    mov %rcx, %r10
    mov 8(%rsp), %rax
symbol host_call_checking
    cmpl $0, %fs:THREAD_ATTENTION
    jne host_call_not_started
    syscall
symbol host_call_made
    ret
symbol host_call_not_started
    mov $-NOT_STARTED, %rax
    ret

symbol host_signal_return
    mov $__NR_rt_sigreturn, %eax
    syscall

/* host_clone(flags, stack, parent_tid, child_tid, thread, start, whose) */
symbol host_clone
    mov %rcx, %r10
    mov %r9, -8(%rsi)
    mov 8(%rsp), %r9
    mov $__NR_clone, %eax
    syscall
    test %rax, %rax
    jz 1f
    ret
1:  mov %r8, %rdi
    call *-8(%rsp)
    ud2

/* host_exit_thread(in_use, status, whose): gives up the stack, and exits without touching it. */
symbol host_exit_thread
    movl $0, (%rdi)
    mov %esi, %edi
    mov %rdx, %r9
    mov $__NR_exit, %eax
    syscall
    ud2

    .lcomm before_any_thread, 64

    .section .note.GNU-stack, "", @progbits
