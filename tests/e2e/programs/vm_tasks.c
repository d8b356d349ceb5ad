/* What the monitor has to get right about signals and children. */
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    SIGNALS = 200,
    REACHED_THE_END = 7,
    STACK_BYTES = 1 << 20,
};

static atomic_int received;
static atomic_int intact;
static sigjmp_buf recovery;
static int *volatile nowhere;

static void count(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)context;
    intact += info->si_code == SI_QUEUE && info->si_value.sival_int == received;
    received++;
}

static void recover(int number) {
    siglongjmp(recovery, number);
}

static void *send_values(void *target) {
    for (int value = 0; value < SIGNALS; value++) {
        pthread_sigqueue(*(pthread_t *)target, SIGRTMIN, (union sigval){.sival_int = value});
        while (received == value) {
            usleep(100);
        }
    }
    return NULL;
}

/* The vDSO's own syscall and a fault both enter a handler, which a signal may race. */
static void take_signals_among_faults(void) {
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = count, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = recover, .sa_flags = SA_NODEFER}, NULL);
    pthread_t self = pthread_self();
    pthread_t sender;
    pthread_create(&sender, NULL, send_values, &self);
    while (received < SIGNALS) {
        (void)clock();
        if (!sigsetjmp(recovery, 0)) {
            *nowhere = 1;
        }
    }
    pthread_join(sender, NULL);
    printf("%d intact\n", intact);
}

static int take_signal(void *argument) {
    (void)argument;
    sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = 0});
    return 0;
}

static char *new_stack(void) {
    char *bottom =
        mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return bottom + STACK_BYTES;
}

static int spawn(int (*function)(void *)) {
    int status = -1;
    waitpid(clone(function, new_stack(), CLONE_VM | CLONE_VFORK | SIGCHLD, NULL), &status, 0);
    return status;
}

static int do_nothing(void *argument) {
    return argument != NULL;
}

static void *spawn_and_signal(void *argument) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    spawn(do_nothing);
    take_signal(NULL);
    return argument;
}

static int fork_and_use_threads(void *argument) {
    if (fork() == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, spawn_and_signal, argument);
        pthread_join(thread, NULL);
        while (!received) {
            usleep(100);
        }
        _exit(spawn(do_nothing) == 0 && intact == 1 ? REACHED_THE_END : 1);
    }
    int status = -1;
    wait(&status);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 2;
}

static void *report_spawn(void *argument) {
    printf("status %d\n", spawn(fork_and_use_threads));
    return argument;
}

/* The grandchild's first thread takes the place of the one that made the vfork. */
static void fork_in_borrowed_memory(void) {
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = count, .sa_flags = SA_SIGINFO}, NULL);
    report_spawn(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, report_spawn, NULL);
    pthread_join(thread, NULL);
}

static void visit_each_cpu(void) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    int wrong = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (CPU_ISSET(cpu, &allowed) && sched_setaffinity(0, sizeof one, &one) == 0) {
            wrong += sched_getcpu() != cpu;
        }
    }
    printf("%d wrong\n", wrong);
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "signals") == 0) {
        take_signals_among_faults();
    } else if (strcmp(mode, "vfork") == 0) {
        fork_in_borrowed_memory();
    } else {
        visit_each_cpu();
    }
    return 0;
}
