/*
 * The gate: the only instructions from which a syscall reaches the kernel. Syscall User Dispatch
 * turns one from anywhere else into SIGSYS. It is no security boundary; the seccomp filter is.
 */
#include "ipc/monitor.h"
#include "layout.h"
#include "symbol.inc"

#include <asm/unistd.h>

/* Inside the virtual machine of `engine: kvm`, the monitor takes the kernel's place. */
.macro to_host
#ifdef IN_VM
    out %al, $MONITOR_PORT
#else
    syscall
#endif
.endm

/* From (a0, ..., a5, number) as C passes them to what `syscall` takes. */
.macro load_syscall
    mov %rcx, %r10
    mov 8(%rsp), %rax
.endm

    .text
    .p2align 6
symbol gate_start
#ifdef IN_VM
    jmp syscall_entry_from_monitor /* The monitor knows only where the gate starts. */
#endif

symbol gate_call
    load_syscall
    to_host
    ret

/*
 * A call that may sleep must not start once a signal has been deferred. If one arrives between the
 * check and the `syscall`, the signal handler moves execution to the abort label.
 */
symbol gate_call_interruptible
    load_syscall
symbol interruptible_start
    cmpl $0, %gs:THREAD_PENDING
    jne interruptible_abort
    to_host
symbol interruptible_end
    ret
symbol interruptible_abort
    mov $-ERESTARTNOINTR, %rax
    ret

/* gate_restore_context(context, thread): rt_sigreturn, guarded in the same way. It needs no GS. */
symbol gate_restore_context
    mov %rsp, %rdx
    mov %rdi, %rsp
symbol restore_start
    cmpl $0, THREAD_PENDING(%rsi)
    jne restore_abort
    mov $__NR_rt_sigreturn, %eax
    to_host
symbol restore_abort
    mov %rdx, %rsp
    mov $-ERESTARTNOINTR, %rax
    ret

/* Where the runtime's own signal handler returns to. */
symbol gate_signal_return
    mov $__NR_rt_sigreturn, %eax
    to_host

/*
 * gate_load_context(context): makes rt_sigreturn load the context's stack and mask, and come back
 * as a function does. The vector registers are reset. No signal may arrive before it has ended.
 */
symbol gate_load_context
    pop CONTEXT_REGISTERS + THREAD_RIP(%rdi)
    mov %rsp, CONTEXT_REGISTERS + THREAD_RSP(%rdi)
    mov %rbx, CONTEXT_REGISTERS + THREAD_RBX(%rdi)
    mov %rbp, CONTEXT_REGISTERS + THREAD_RBP(%rdi)
    mov %r12, CONTEXT_REGISTERS + THREAD_R12(%rdi)
    mov %r13, CONTEXT_REGISTERS + THREAD_R13(%rdi)
    mov %r14, CONTEXT_REGISTERS + THREAD_R14(%rdi)
    mov %r15, CONTEXT_REGISTERS + THREAD_R15(%rdi)
    mov %cs, CONTEXT_CS(%rdi)
    mov %ss, CONTEXT_SS(%rdi)
    mov %rdi, %rsp
    jmp gate_signal_return

/* gate_clone(flags, thread, parent_tid, child_tid, tls). A thread's stack ends where it begins. */
symbol gate_clone
    mov %rcx, %r10
    mov $__NR_clone, %eax
    to_host
    test %rax, %rax
    jz 1f
    ret
1:  mov %rsp, %rdi
    call clone_child_start
    ud2

/* gate_exit_thread(in_use, status): gives up the stack, and exits without touching it again. */
symbol gate_exit_thread
    movl $0, (%rdi)
    mov %esi, %edi
    mov $__NR_exit, %eax
    to_host
    ud2 /* The kernel tests the address after a `syscall`, so that must be inside too. */
symbol gate_end

    .section .rodata
symbol runs_in_vm
#ifdef IN_VM
    .byte 1
#else
    .byte 0
#endif

    .section .note.GNU-stack, "", @progbits
