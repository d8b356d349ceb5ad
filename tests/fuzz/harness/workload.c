#include "workload.h"

#include "isolation.h"

#include "host/network.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/landlock.h"
#include "lib/confine/layers.h"
#include "lib/confine/privileges.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREAD_COUNT = 2,
    STACK_SIZE = 256 * 1024,
};

/* In memory that both processes share. The semaphore and `is_busy` order the other fields. */
static struct thread {
    sem_t has_step;
    _Atomic bool is_busy;
    _Atomic pid_t id;
    workload_action *action;
    size_t size;
    uint8_t step[UINT8_MAX];
} * threads;

static const struct workload_setup *setup;
static pid_t process;
static int tasks; /* its directory in procfs, which the broker is about to lose sight of */

/* ---- In the workload ---- */

extern const char after_notified_call[];

__attribute__((noinline)) long workload_call(long number, const uint64_t arguments[4]) {
    register uint64_t fourth __asm__("r10") = arguments[3];
    register uint64_t fifth __asm__("r8") = 0;
    register uint64_t sixth __asm__("r9") = 0;
    __asm__ volatile("syscall\nafter_notified_call:"
                     : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(fourth),
                       "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

static int install_notifying_filter(void) {
    struct sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, instruction_pointer)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(uintptr_t)after_notified_call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof program / sizeof *program, program};
    if (!setup->is_container) {
        return install_listening_filter(&filter);
    }
    long listener =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    return (int)need(listener, "install a filter");
}

static void *serve(void *context) {
    struct thread *thread = context;
    for (thread->id = gettid();; thread->is_busy = false) {
        while (sem_wait(&thread->has_step) < 0) {
        }
        thread->action(&(struct input){thread->step, thread->size});
        setup->check();
    }
    return NULL;
}

static void start_second_thread(struct input *step) {
    (void)step;
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    need(pthread_create(&thread, &attributes, serve, &threads[1]) ? -1 : 0, "start a thread");
    while (!threads[1].id) {
        sched_yield();
    }
}

static void ignore_signal(int number) {
    (void)number;
}

static void take_interruptions(void) {
    sigset_t handled;
    sigemptyset(&handled);
    sigaddset(&handled, SIGUSR1);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal, .sa_flags = SA_RESTART},
              NULL);
    sigprocmask(SIG_UNBLOCK, &handled, NULL);
}

static void enter_namespaces(void) {
    if (setup->is_container) {
        become_user(0);
    }
    need(unshare(CLONE_NEWNET | CLONE_NEWNS), "create namespaces");
    AUTO_CLOSE int control = (int)need(socket(AF_INET, SOCK_DGRAM, 0), "create a socket");
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    need(ioctl(control, SIOCSIFFLAGS, &up), "set the loopback up");
}

/* As the host engine's init confines its workload. */
static void confine(void) {
    need(chroot(setup->root), "enter the workload's root");
    need(chdir("/"), "enter the workload's root");
    drop_capabilities(1U << CAP_NET_BIND_SERVICE);
    if (plan->network_mode == NETWORK_SWITCH && !setup->is_container) {
        layers.landlock_abi = landlock_find_abi();
        landlock_enforce(landlock_create((struct landlock_limits){.network = ACCESS_TCP}));
    }
}

static _Noreturn void become_workload(int started) {
    enter_namespaces();
    int network_fd = network_open_namespace();
    confine();
    take_interruptions();
    setup->announce(network_fd, install_notifying_filter());
    threads[0].id = gettid();
    close(started);
    workload_call(SYS_execve, (uint64_t[4]){(uintptr_t) ""});
    threads[0].is_busy = false;
    serve(&threads[0]);
    _exit(0);
}

/* ---- In the broker ---- */

static void stay_on_this_cpu(void) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
}

pid_t workload_start(const struct workload_setup *chosen) {
    setup = chosen;
    threads = mmap(NULL, THREAD_COUNT * sizeof *threads, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    need(threads == MAP_FAILED ? -1 : 0, "share memory");
    for (size_t i = 0; i < THREAD_COUNT; i++) {
        sem_init(&threads[i].has_step, true, 0);
    }
    threads[0].is_busy = true;
    stay_on_this_cpu();
    int started[2];
    need(pipe(started), "create a pipe");
    process = (pid_t)need(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0), "start the workload");
    if (process == 0) {
        child_report_on_standard_error();
        become_workload(started[1]);
    }
    close(started[1]);
    need(read(started[0], &(char){0}, 1), "wait for the workload");
    need(threads[0].id ? 0 : -1, "start the workload");
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/task", process);
    tasks = (int)need(open(path, O_PATH), path);
    return process;
}

/* The state follows the name, which is in brackets. A thread that is gone does not run. */
static bool is_running(const struct thread *thread) {
    char path[32];
    char status[64] = "";
    (void)snprintf(path, sizeof path, "%d/stat", thread->id);
    AUTO_CLOSE int fd = openat(tasks, path, O_RDONLY);
    return read(fd, status, sizeof status - 1) > 0 && strstr(status, ") R");
}

void workload_settle(void) {
    for (size_t i = 0; process && i < THREAD_COUNT; i++) {
        while (threads[i].is_busy && is_running(&threads[i])) {
            sched_yield();
        }
    }
}

bool workload_has_two_threads(void) {
    return threads[1].id != 0;
}

static void hand_over(struct thread *thread, workload_action *action, struct input step) {
    if (thread->id && !thread->is_busy) {
        thread->action = action;
        thread->size = step.left;
        memcpy(thread->step, step.next, step.left);
        thread->is_busy = true;
        sem_post(&thread->has_step);
        workload_settle();
    }
}

void workload_perform(unsigned thread, workload_action *action, struct input step) {
    if (thread == 1 && !workload_has_two_threads()) {
        hand_over(&threads[0], start_second_thread, step);
    }
    hand_over(&threads[thread], action, step);
}

void workload_interrupt(void) {
    syscall(SYS_tgkill, process, process, SIGUSR1);
    workload_settle();
}

/* A finding in the workload has ended it before. */
void workload_end(void) {
    int status = 0;
    kill(process, SIGKILL);
    waitpid(process, &status, 0);
    expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "the workload's own checks hold");
    process = 0;
}
