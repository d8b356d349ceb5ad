/* Every way into the runtime's C code, and the way back to the program. */
#include "layout.h"
#include "symbol.inc"

#include <asm/errno.h>

    .text
    .globl _start
_start:
    mov %rsp, %rdi
    lea first_thread_block + SIGNAL_STACK_SIZE + RUNTIME_STACK_SIZE(%rip), %rsp
    call runtime_start
    ud2

/*
 * Goes on if GS points at a thread. Otherwise it faults with the return address in %r11, and the
 * signal handler, which knows the thread by its stack, takes GS back. No flag may change here.
 */
.macro check_gs
    mov %rcx, %r11
    mov %gs:THREAD_MARK, %ecx
    lea -THREAD_MARK_LOW(%rcx), %ecx
    jrcxz 8f
7:  hlt
8:  mov %gs:THREAD_MARK + 4, %ecx
    lea -THREAD_MARK_HIGH(%rcx), %ecx
    jrcxz 9f
    jmp 7b
9:  mov %r11, %rcx
    movb $0, %gs:THREAD_HAS_PROGRAM_GS
.endm

/* The monitor of `engine: kvm` sends a `syscall` of the program's here, without a signal. */
symbol syscall_entry_from_monitor
    check_gs
    movb $1, %gs:THREAD_TRAPPED
    jmp syscall_entry_checked

/*
 * A trapped or patched syscall arrives here by a jump, with the return address in %rcx, which
 * `syscall` clobbers too. The program's stack is never touched: it may be tiny, or hold a red zone.
 * The runtime uses no vector registers, so only the general ones are saved.
 */
    .p2align 6
symbol syscall_entry
    check_gs
symbol syscall_entry_checked
    mov %rsp, %gs:THREAD_RSP
    mov %gs:THREAD_SELF, %rsp
    mov %rcx, THREAD_RIP(%rsp)
    mov %rax, THREAD_RAX(%rsp)
    mov %rdi, THREAD_RDI(%rsp)
    mov %rsi, THREAD_RSI(%rsp)
    mov %rdx, THREAD_RDX(%rsp)
    mov %r10, THREAD_R10(%rsp)
    mov %r8, THREAD_R8(%rsp)
    mov %r9, THREAD_R9(%rsp)
    mov %rbx, THREAD_RBX(%rsp)
    mov %rbp, THREAD_RBP(%rsp)
    mov %r12, THREAD_R12(%rsp)
    mov %r13, THREAD_R13(%rsp)
    mov %r14, THREAD_R14(%rsp)
    mov %r15, THREAD_R15(%rsp)
    pushfq
    pop %rax
    mov %rax, THREAD_FLAGS(%rsp)
    test $0x400, %eax
    jz 1f
    cld
1:  mov %rsp, %rdi
    call dispatch

/*
 * From here to exit_end the saved registers are final, so the signal handler delivers a signal at
 * once, as if the return had happened.
 */
symbol exit_start
    cmpl $0, THREAD_PENDING(%rsp)
    jne deliver_pending
    cmpb $0, THREAD_HAS_PROGRAM_GS(%rsp)
    jne 4f
3:  mov THREAD_FLAGS(%rsp), %r11
    test $0x400, %r11d
    jz 2f
    std
    /* `popfq` is slow. The addition sets the overflow flag and `sahf` the rest. */
2:  mov %r11d, %eax
    shr $11, %eax
    and $1, %eax
    add $0x7f, %al
    mov %r11d, %ecx
    mov %cl, %ah
    sahf
    mov THREAD_RAX(%rsp), %rax
    mov THREAD_RDI(%rsp), %rdi
    mov THREAD_RSI(%rsp), %rsi
    mov THREAD_RDX(%rsp), %rdx
    mov THREAD_R10(%rsp), %r10
    mov THREAD_R8(%rsp), %r8
    mov THREAD_R9(%rsp), %r9
    mov THREAD_RIP(%rsp), %rcx
    mov THREAD_RSP(%rsp), %rsp
    jmp *%rcx
4:  mov THREAD_PROGRAM_GS(%rsp), %rax
    wrgsbase %rax
    jmp 3b
symbol exit_end

/* Outside the gate this traps, and so gets the kernel to save the vector registers in a frame. */
deliver_pending:
    mov $-1, %rax
    syscall
symbol deliver_pending_trap
    ud2

/* Enters the program with the thread's saved registers, when there is no call to return from. */
symbol enter_program
    mov %gs:THREAD_SELF, %rsp
    mov THREAD_RBX(%rsp), %rbx
    mov THREAD_RBP(%rsp), %rbp
    mov THREAD_R12(%rsp), %r12
    mov THREAD_R13(%rsp), %r13
    mov THREAD_R14(%rsp), %r14
    mov THREAD_R15(%rsp), %r15
    jmp exit_start

/*
 * guarded_copy(to, from, size) returns 0, or -EFAULT if either side faults: the signal handler
 * moves a fault between here and guarded_fault to that label. `rep movsb` is slow to start.
 */
    .p2align 4
symbol guarded_copy
    cmp $64, %rdx
    ja 4f
    cmp $8, %rdx
    jb 2f
    mov -8(%rsi,%rdx), %rax
    mov %rax, -8(%rdi,%rdx)
    and $-8, %rdx
1:  mov -8(%rsi,%rdx), %rax
    mov %rax, -8(%rdi,%rdx)
    sub $8, %rdx
    jnz 1b
    jmp 5f
2:  test %rdx, %rdx
    jz 5f
3:  movzbl -1(%rsi,%rdx), %eax
    mov %al, -1(%rdi,%rdx)
    dec %rdx
    jnz 3b
    jmp 5f
4:  mov %rdx, %rcx
    rep movsb
5:  xor %eax, %eax
    ret

/* guarded_copy_text(to, from, size) returns the length, or `size` if it found no NUL. */
symbol guarded_copy_text
    xor %eax, %eax
1:  cmp %rdx, %rax
    je 2f
    movzbl (%rsi,%rax), %ecx
    mov %cl, (%rdi,%rax)
    test %ecx, %ecx
    jz 2f
    inc %rax
    jmp 1b
2:  ret

/* guarded_exchange(word, expected, desired) returns whether the word held `expected`. */
symbol guarded_exchange
    mov %esi, %eax
    lock cmpxchg %edx, (%rdi)
    sete %al
    movzbl %al, %eax
    ret

/* guarded_store(word, value) writes all 32 bits at once. */
symbol guarded_store
    mov %esi, (%rdi)
    xor %eax, %eax
    ret

symbol guarded_fault
    mov $-EFAULT, %rax
    ret

    .section .note.GNU-stack, "", @progbits
