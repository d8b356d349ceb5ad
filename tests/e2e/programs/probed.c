/* Calls a function that a test has put a probe on, in several threads, between syscalls. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum {
    THREADS = 4,
    CALLS = 250,
};

/* Recent kernels turn a probe on this long no-op into a call of a trampoline. */
long probed(long number);
__asm__(".text\n.p2align 4\n.globl probed\n"
        "probed: .byte 0x0f, 0x1f, 0x44, 0, 0\n"
        "lea 1(%rdi), %rax\n"
        "ret\n");

static void *count(void *result) {
    long *total = result;
    for (int i = 0; i < CALLS && access("/", F_OK) == 0; i++) {
        *total = probed(*total);
    }
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    long totals[THREADS] = {0};
    for (int i = 0; i < THREADS; i++) {
        pthread_create(&threads[i], NULL, count, &totals[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        printf("%ld\n", totals[i]);
    }
    (void)fflush(stdout);
    (void)raise(SIGTRAP); /* It still has its default action. */
    return 0;
}
