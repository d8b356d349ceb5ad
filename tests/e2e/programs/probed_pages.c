/* Runs code that a test puts probes on, before the start or while the program pauses. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    ENOUGH_TO_BE_PATCHED = 100,
    OPCODE_BREAKPOINT = 0xcc,
};

/* One page. The first two are getpid, in each form that the runtime patches. */
long with_load(void);
long without_load(void);
long seven(void);
void own_breakpoints(void);
void spare(void);
__asm__(".text\n.p2align 12\n"
        "with_load: mov $39, %eax\n syscall\n ret\n"
        ".p2align 6\n"
        "without_load: push $39\n pop %rax\n"
        "bare_syscall: syscall\n ret\n .fill 16, 1, 0xcc\n"
        "seven: mov $7, %eax\n ret\n"
        "own_breakpoints: int3\n .byte 0xcd, 3\n ret\n"
        "spare: nop\n ret\n"
        ".p2align 12\n");

static volatile sig_atomic_t traps;

static void count_trap(int number) {
    traps += number == SIGTRAP;
}

static void pause_for_test(void) {
    puts("paused");
    (void)getchar();
}

static void make_calls(void) {
    int right = 0;
    for (int i = 0; i < ENOUGH_TO_BE_PATCHED; i++) {
        right += with_load() == getpid() && without_load() == getpid() && seven() == 7;
    }
    printf("%d right\n", right);
}

static void make_calls_in_child(void) {
    if (fork() == 0) {
        make_calls();
        _exit(0);
    }
    wait(NULL);
}

static void write_breakpoint(void) {
    mprotect((void *)with_load, PAGE, PROT_READ | PROT_WRITE);
    *(volatile unsigned char *)spare = OPCODE_BREAKPOINT;
    mprotect((void *)with_load, PAGE, PROT_READ | PROT_EXEC);
}

static void take_step(const char *step) {
    if (strcmp(step, "pause") == 0) {
        pause_for_test();
    } else if (strcmp(step, "call") == 0) {
        make_calls();
    } else if (strcmp(step, "fork") == 0) {
        make_calls_in_child();
    } else if (strcmp(step, "handle") == 0) {
        (void)signal(SIGTRAP, count_trap);
    } else if (strcmp(step, "write") == 0) {
        write_breakpoint();
    } else if (strcmp(step, "trap") == 0) {
        own_breakpoints();
        spare();
        printf("%d traps\n", traps);
    } else if (strcmp(step, "read") == 0) {
        puts(read(STDIN_FILENO, (void *)spare, 1) < 0 ? strerrorname_np(errno) : "stored");
    }
}

int main(int count, char **arguments) {
    (void)setvbuf(stdout, NULL, _IONBF, 0);
    for (int i = 1; i < count; i++) {
        take_step(arguments[i]);
    }
    return 0;
}
