#include "isolation.h"

#include "harness.h"
#include "racing.h"

#include "ipc/shared.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/namespaces.h"
#include "lib/mounts/builder.h"
#include "lib/service/outcome.h"
#include "lib/service/report.h"
#include "whole_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sanitizer/common_interface_defs.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ROOT_SIZE = 1024 * 1024,
    GUARD_SIZE = 1024 * 1024,
    EXIT_SANITISER = 1,
    MAX_SLEEPERS = 4,
    SLEEPER_STACK_SIZE = 4096,
};

extern char feedback_start[], feedback_end[]; /* from feedback.ld */

static const char *const program_paths[] = {"/usr", "/sbin", "/lib", "/lib64", "/dev/null"};
#define PROGRAM_PATH_COUNT (sizeof program_paths / sizeof *program_paths)

static int log_fd;
static bool keeps_programs;

void write_file(const char *path, const char *text) {
    AUTO_CLOSE int fd = (int)need(open(path, O_WRONLY | O_CREAT, 0644), path);
    need(write(fd, text, strlen(text)), path);
}

void become_user(unsigned id) {
    char users[32];
    char groups[32];
    (void)snprintf(users, sizeof users, "%u %u 1", id, geteuid());
    (void)snprintf(groups, sizeof groups, "%u %u 1", id, getegid());
    need(unshare(CLONE_NEWUSER), "create a user namespace");
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", users);
    write_file("/proc/self/gid_map", groups);
}

static void *map_anonymous(void *address, size_t size, int protection, int flags) {
    void *memory = mmap(address, size, protection, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    need(memory == MAP_FAILED ? -1 : 0, "map memory");
    return memory;
}

/* Nothing instrumented may run between the copy and the move. */
static void share_feedback(void) {
    size_t size = (uintptr_t)feedback_end - (uintptr_t)feedback_start;
    void *copy = map_anonymous(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED);
    memcpy(copy, feedback_start, size);
    need(syscall(SYS_mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, feedback_start),
         "share the counters");
}

/* One that the host lacks is left out. */
static void copy_programs(struct root_entry *entries) {
    for (size_t i = 0; i < PROGRAM_PATH_COUNT; i++) {
        int tree = open_tree(AT_FDCWD, program_paths[i], OPEN_TREE_CLONE | AT_RECURSIVE);
        entries[i] = (struct root_entry){program_paths[i], tree};
        if (tree >= 0) {
            restrict_mounts(tree, MOUNT_ATTR_RDONLY);
        }
    }
}

static void attach_programs(const struct root_entry *entries) {
    need(mkdir("/dev", 0755), "fill the root");
    for (size_t i = 0; i < PROGRAM_PATH_COUNT; i++) {
        if (entries[i].tree >= 0) {
            attach_at_new_name(entries[i].tree, AT_FDCWD, entries[i].name);
        }
    }
}

static void enter_empty_root(void) {
    need(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make the mounts private");
    AUTO_CLOSE int run = (int)need(open_tree(AT_FDCWD, ".", OPEN_TREE_CLONE), "copy a mount");
    AUTO_CLOSE int procfs = make_procfs(NULL, 0);
    AUTO_CLOSE int root = make_tmpfs("0755", ROOT_SIZE);
    struct root_entry programs[PROGRAM_PATH_COUNT] = {0};
    if (keeps_programs) {
        copy_programs(programs);
    }
    enter_root(root);
    if (keeps_programs) {
        attach_programs(programs);
    }
    need(mkdir("/proc", 0755) | mkdir("/run", 0755) | mkdir("/scratch", 0755), "fill the root");
    attach_mount(procfs, root, "proc");
    attach_mount(run, root, "run");
    need(chdir("/run"), "return to the corpus");
}

bool is_guided(void) {
    return !getenv("FUZZ_UNGUIDED");
}

void isolate(void) {
    log_fd = (int)need(dup(STDERR_FILENO), "keep the log");
    become_user(0);
    need(unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWPID), "create namespaces");
    pid_t fuzzer = (pid_t)need(fork(), "start the fuzzer");
    if (fuzzer > 0) {
        int status;
        need(waitpid(fuzzer, &status, 0), "wait for the fuzzer");
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
    need(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the fuzzer to its parent");
    enter_empty_root();
    if (is_guided()) {
        share_feedback();
    }
}

void isolate_with_programs(void) {
    keeps_programs = true;
    isolate();
}

/* The sanitisers notice a fork by the process ID, and would look for a new file. */
static void report_to(int fd) {
    __sanitizer_set_report_fd((void *)(intptr_t)fd);
}

void child_report_on_standard_error(void) {
    need(dup2(log_fd, STDERR_FILENO), "keep the log");
    report_to(STDERR_FILENO);
}

pid_t child_start(unsigned long namespaces) {
    pid_t child = fork_into_namespaces(namespaces | CLONE_NEWNS);
    if (child > 0) {
        return child;
    }
    report_to(log_fd);
    __sanitizer_set_death_callback(NULL); /* It is for the fuzzer to save the input. */
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    need(chdir("/"), "leave the corpus");
    need(umount2("/run", MNT_DETACH), "leave the corpus");
    return 0;
}

int child_status(pid_t child) {
    int status;
    while (waitpid(child, &status, 0) < 0) {
        need(errno == EINTR ? 0 : -1, "wait for a child");
    }
    return status;
}

int child_wait(pid_t child) {
    int status = child_status(child);
    expect(WIFEXITED(status) && WEXITSTATUS(status) != EXIT_SANITISER, "the child does not crash");
    return WEXITSTATUS(status);
}

/* It shares its parent's memory, which spares copying that, so it must not touch any. */
__attribute__((no_sanitize("address"))) static int sleep_forever(void *unused) {
    (void)unused;
    for (;;) {
        long number = SYS_pause;
        __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11", "memory");
    }
}

pid_t sleeper_start(void) {
    static _Alignas(16) char stacks[MAX_SLEEPERS][SLEEPER_STACK_SIZE];
    static size_t count;
    char *top = stacks[count++] + SLEEPER_STACK_SIZE;
    sigset_t blocked;
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, &blocked);
    pid_t pid = clone(sleep_forever, top, CLONE_VM | SIGCHLD, NULL);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    return (pid_t)need(pid, "start a process");
}

void map_shared_memory(void) {
    areas = layout_within(LARGEST_AREA_LIMIT);
    need(areas.size == sizeof(struct whole_memory) ? 0 : -1, "lay out shared memory");
    char *reserved = map_anonymous(NULL, areas.size + 3 * GUARD_SIZE, PROT_NONE, MAP_PRIVATE);
    char *start = reserved + 2 * GUARD_SIZE - (uintptr_t)reserved % GUARD_SIZE;
    shared = map_anonymous(start, areas.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED);
    racing_watch(shared, areas.size);
    report_counts = &shared->reports;
    outcome = map_anonymous(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED);
}
