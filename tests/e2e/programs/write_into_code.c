/* Asks the kernel to store into the program's own code. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

extern char spare_code[];
__asm__(".text\n.p2align 6\nspare_code: .fill 64, 1, 0x90\n");

static void show(const char *call, long result) {
    printf("%s: %s\n", call, result < 0 ? strerrorname_np(errno) : "stored");
}

int main(void) {
    show("read", read(STDIN_FILENO, spare_code, 4));
    show("clock_gettime", syscall(SYS_clock_gettime, CLOCK_PROCESS_CPUTIME_ID, spare_code));
    return 0;
}
