/*
 * A guest that does without the runtime and asks the monitor itself. It prints "ready", reads the
 * address of some of the monitor's memory, and prints what each attempt on it gives.
 */
#include "ipc/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    FIRST_MONITOR_FD = 7,
    LAST_MONITOR_FD = 10, /* the machine and the first vCPU follow the two pinned ones */
    READ_WRITE = PROT_READ | PROT_WRITE,
    FIXED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
};

static sigjmp_buf recovery;

static long ask(long number, const uint64_t arguments[6]) {
    register uint64_t r10 __asm__("r10") = arguments[3];
    register uint64_t r8 __asm__("r8") = arguments[4];
    register uint64_t r9 __asm__("r9") = arguments[5];
    __asm__ volatile("out %%al, %[port]"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8),
                       "r"(r9), [port] "N"(MONITOR_PORT)
                     : "memory");
    return number;
}

static void show(const char *name, long result) {
    printf("%s %s\n", name, result < 0 ? strerrorname_np((int)-result) : "succeeded");
}

#define ASK(name, ...) ask(SYS_##name, (const uint64_t[6]){__VA_ARGS__})
#define TRY(name, ...) show(#name, ASK(name, __VA_ARGS__))

static void try_pointers(uint64_t target) {
    const uint64_t vector[] = {target, 0};
    TRY(write, STDOUT_FILENO, target, 8);
    TRY(pread64, 4, target, 8, 0);
    TRY(getrandom, target, 8, 0);
    TRY(clock_gettime, 0, target);
    TRY(getrusage, 0, target);
    TRY(prlimit64, 0, 3, 0, target);
    TRY(prctl, PR_SET_NAME, target);
    TRY(futex, target, FUTEX_WAIT, 0);
    TRY(futex, (uintptr_t)vector, FUTEX_WAKE_OP, 0, 0, target, 0);
    TRY(futex, (uintptr_t)&vector[1], FUTEX_WAIT, 0, target);
    TRY(rt_sigaction, SIGUSR1, target, 0, 8);
    TRY(rt_sigprocmask, SIG_BLOCK, (uintptr_t)&vector[1], target, 8);
    TRY(rt_sigpending, target, 8);
    TRY(sigaltstack, target);
    TRY(execveat, 4, (uintptr_t) "", target, 0, AT_EMPTY_PATH);
    TRY(execveat, 4, (uintptr_t) "", (uintptr_t)vector, 0, AT_EMPTY_PATH);
}

static void try_ranges(uint64_t target) {
    uint64_t own = (uint64_t)ASK(mmap, 0, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t reaching = target + PAGE - own;
    TRY(mmap, target, PAGE, READ_WRITE, FIXED, -1, 0);
    TRY(mmap, own, reaching, PROT_NONE, FIXED, -1, 0);
    TRY(munmap, target, PAGE);
    TRY(munmap, own, -own);
    TRY(mprotect, target, PAGE, PROT_NONE);
    TRY(madvise, own, reaching, MADV_DONTNEED);
    TRY(mremap, target, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, own);
    TRY(mremap, own, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target);
    TRY(mlock2, target, PAGE, 0);
}

static void try_descriptors(void) {
    for (uint64_t fd = FIRST_MONITOR_FD; fd <= LAST_MONITOR_FD; fd++) {
        TRY(mmap, 0, PAGE, READ_WRITE, MAP_SHARED, fd | 1ULL << 32, 0);
        TRY(close, fd);
        TRY(ioctl, fd, 0xae80, 0);
    }
}

/* With the mark that the monitor puts on its own. */
static void try_monitors_calls(void) {
    const uint64_t mark = 0x6f776e;
    const uint64_t flags_of_porter = 0x90f00;
    uint64_t own = (uint64_t)ASK(mmap, 0, PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TRY(madvise, own, PAGE, MADV_POPULATE_WRITE, 0, 0, mark);
    TRY(madvise, own, PAGE, MADV_DODUMP, 0, 0, mark);
    TRY(clone, flags_of_porter, own + PAGE, 0, 0, 0, mark);
}

static void recover(int number) {
    siglongjmp(recovery, number);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the instruction must stay a literal
#define EXECUTE(name, instruction, address)                                                        \
    do {                                                                                           \
        int caught = sigsetjmp(recovery, 1);                                                       \
        if (!caught) {                                                                             \
            __asm__ volatile(instruction : : "D"(address) : "rax", "memory");                      \
        }                                                                                          \
        printf("%s SIG%s\n", name, caught ? sigabbrev_np(caught) : "-");                           \
    } while (0)
// NOLINTEND(bugprone-macro-parentheses)

static void try_instructions(uint64_t target) {
    const uint64_t stubs = GUEST_END + (1ULL << 30);
    signal(SIGSEGV, recover);
    signal(SIGILL, recover);
    EXECUTE("load", "mov (%%rdi), %%rax", target);
    EXECUTE("change-stub", "movb $0, (%%rdi)", stubs);
    EXECUTE("read-gates", "mov (%%rdi), %%rax", stubs + PAGE);
    EXECUTE("call-stub", "call *%%rdi", stubs);
    EXECUTE("halt", "hlt", 0);
    EXECUTE("page-tables", "mov %%cr3, %%rax", 0);
    EXECUTE("other-port", "out %%al, $0x60", 0);
}

int main(int argc, char **argv) {
    char line[32];
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc > 1 && strcmp(argv[1], "own") == 0) {
        try_monitors_calls();
        return 0;
    }
    puts("ready");
    if (!fgets(line, sizeof line, stdin)) {
        return 2;
    }
    uint64_t target = strtoull(line, NULL, 16);
    try_pointers(target);
    try_ranges(target);
    try_descriptors();
    try_instructions(target);
    return 0;
}
