/* Makes too few calls to earn a patch, and prints which sites were rewritten before it began. */
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#define SITE(name)                                                                                 \
    long name(void);                                                                               \
    __asm__(".text; .p2align 12; " #name ": mov $39, %eax; syscall; ret; .p2align 12")

SITE(busy);
SITE(rare);

static const char *state_of(long (*site)(void)) {
    const unsigned char opcode_mov_eax = 0xb8;
    return *(const volatile unsigned char *)site == opcode_mov_eax ? "intact" : "patched";
}

int main(void) {
    printf("busy %s, rare %s\n", state_of(busy), state_of(rare));
    pid_t pid = getpid();
    bool is_right = rare() == pid;
    for (int i = 0; i < 10; i++) {
        is_right &= busy() == pid;
    }
    return is_right ? 0 : 1;
}
