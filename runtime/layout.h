/* Numbers that assembly and C share. thread.h checks the offsets against the structure. */
#pragma once

#define THREAD_R8 0
#define THREAD_R9 8
#define THREAD_R10 16
#define THREAD_R11 24
#define THREAD_R12 32
#define THREAD_R13 40
#define THREAD_R14 48
#define THREAD_R15 56
#define THREAD_RDI 64
#define THREAD_RSI 72
#define THREAD_RBP 80
#define THREAD_RBX 88
#define THREAD_RDX 96
#define THREAD_RAX 104
#define THREAD_RCX 112
#define THREAD_RSP 120
#define THREAD_RIP 128
#define THREAD_FLAGS 136
#define THREAD_SELF 144
#define THREAD_PENDING 152
#define THREAD_TRAPPED 156
#define THREAD_HAS_PROGRAM_GS 157
#define THREAD_MARK 160
#define THREAD_PROGRAM_GS 168

/* Two arbitrary numbers, which tell a thread from whatever a program points GS at. */
#define THREAD_MARK_LOW 0x5d1c83a7
#define THREAD_MARK_HIGH 0x2be9467f

#define CONTEXT_REGISTERS 40
#define CONTEXT_CS 184
#define CONTEXT_SS 190

#define RUNTIME_STACK_SIZE 0x20b00 /* Its top shares a page with the thread. */
#define SIGNAL_STACK_SIZE 0x10000

/* Results that become EINTR or a restart on the way back to the program, as inside Linux. */
#define ERESTARTSYS 512    /* restart if the handler has SA_RESTART */
#define ERESTARTNOINTR 513 /* always restart: the call had not begun */
#define ERESTARTNOHAND 514 /* restart only if no handler runs */
