/* Makes calls from each shape of site many times, and prints which sites were rewritten. */
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SITE(name, body)                                                                           \
    long name(long number);                                                                        \
    __asm__(".text; .p2align 8; .fill 128, 1, 0x90; " #name ": " body "; .fill 128, 1, 0x90")

SITE(after_a_load, "mov $39, %eax; syscall; ret");
SITE(before_a_long_nop, "mov %rdi, %rax; syscall; .byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0; ret");
SITE(before_a_seven_nop,
     "mov %rdi, %rax; syscall; .fill 4, 1, 0x90; .byte 0x0f, 0x1f, 0x80, 0, 0, 0, 0; ret");
SITE(before_breakpoints, "mov %rdi, %rax; syscall; ret; .fill 10, 1, 0xcc");
SITE(after_a_lookalike, "mov %rdi, %rax; mov $39, %r8d; syscall; ret");

static void try(const char *name, long (*site)(long)) {
    char before[32];
    memcpy(before, (const void *)site, sizeof before);
    int right = 0;
    for (int i = 0; i < 100; i++) {
        right += site(SYS_getpid) == getpid();
    }
    printf("%s: %d %s\n", name, right,
           memcmp(before, (const void *)site, sizeof before) ? "patched" : "intact");
}

int main(void) {
    try("load", after_a_load);
    try("long nop", before_a_long_nop);
    try("seven nop", before_a_seven_nop);
    try("breakpoints", before_breakpoints);
    try("lookalike", after_a_lookalike);
    return 0;
}
