// ptrace, other processes' memory, and the processes that share memory with their parent.
#include "harness.h"

#include <elf.h>
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

enum {
    STACK_SIZE = 16 * PAGE,
    CALL_STOP = SIGTRAP | 0x80,
};

static volatile long word = 7;

static int next_status(pid_t tid) {
    int status = 0;
    REQUIRE(waitpid(tid, &status, __WALL) == tid);
    return status;
}

static void show_next(pid_t tid) {
    say("status %#x", next_status(tid));
}

// Returns once the child has stopped, before the function.
static pid_t start_traced(void (*function)(void), long options) {
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(ptrace(PTRACE_TRACEME, 0, 0, 0));
        MUST(syscall(SYS_kill, getpid(), SIGSTOP));
        function();
        _exit(3);
    }
    show_next(child);
    MUST(ptrace(PTRACE_SETOPTIONS, child, 0, options));
    return child;
}

static pid_t start_idle(void) {
    pid_t child = MUST(fork());
    if (child == 0) {
        wait_to_be_killed();
    }
    return child;
}

static struct user_regs_struct registers_of(pid_t tid) {
    struct user_regs_struct registers;
    MUST(ptrace(PTRACE_GETREGS, tid, 0, &registers));
    return registers;
}

static void go_on(pid_t tid, long signal) {
    MUST(ptrace(PTRACE_CONT, tid, 0, signal));
}

static struct user_regs_struct next_call_stop(pid_t tid) {
    MUST(ptrace(PTRACE_SYSCALL, tid, 0, 0));
    REQUIRE(next_status(tid) >> 8 == CALL_STOP);
    return registers_of(tid);
}

static void close_often(void) {
    for (int turn = 0; turn < HOT; turn++) {
        word = syscall(SYS_close, CLOSED_FD);
    }
    say("the last close gave %ld", word);
}

CASE(each_call_stops_twice_and_can_be_changed) {
    pid_t child = start_traced(close_often, PTRACE_O_TRACESYSGOOD);
    for (int turn = 0; turn < HOT - 1; turn++) {
        struct user_regs_struct entry = next_call_stop(child);
        REQUIRE(entry.orig_rax == SYS_close && entry.rdi == CLOSED_FD);
        REQUIRE((long)entry.rax == -ENOSYS && (long)next_call_stop(child).rax == -EBADF);
    }
    struct __ptrace_syscall_info info;
    next_call_stop(child);
    SHOW(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info));
    say("operation %d, call %d", info.op, (int)info.entry.nr);
    MUST(ptrace(PTRACE_POKEUSER, child, offsetof(struct user_regs_struct, orig_rax), -1L));
    struct user_regs_struct exit = next_call_stop(child);
    SHOW(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info));
    say("operation %d, result %d", info.op, (int)info.exit.rval);
    exit.rax = 42;
    MUST(ptrace(PTRACE_SETREGS, child, 0, &exit));
    go_on(child, 0);
    show_next(child);
}

static void raise_several(void) {
    handle(SIGUSR1, count_signal, 0);
    MUST(raise(SIGUSR1));
    MUST(raise(SIGTERM));
    MUST(raise(SIGWINCH));
    MUST(raise(SIGUSR2));
    say("handled %d", signals_seen);
    *(volatile char *)bad_pointer() = 0;
}

CASE(a_tracer_passes_withholds_and_changes_signals) {
    const long answers[] = {SIGUSR1, 0, SIGWINCH, SIGUSR1, SIGSEGV};
    pid_t child = start_traced(raise_several, 0);
    go_on(child, 0);
    for (size_t i = 0; i < sizeof answers / sizeof *answers; i++) {
        siginfo_t info;
        show_next(child);
        MUST(ptrace(PTRACE_GETSIGINFO, child, 0, &info));
        say("signal %d, code %d", info.si_signo, info.si_code);
        go_on(child, answers[i]);
    }
    CHECK(WTERMSIG(next_status(child)) == SIGSEGV);
}

static void handle_one_signal(void) {
    handle(SIGUSR1, count_signal, 0);
    block(SIGUSR1);
    MUST(syscall(SYS_kill, getpid(), SIGUSR1));
    sigset_t none = set_of(SIGUSR2);
    sigsuspend(&none);
}

CASE(an_interrupted_call_and_its_handler_show_in_order) {
    pid_t child = start_traced(handle_one_signal, PTRACE_O_TRACESYSGOOD);
    while (next_call_stop(child).orig_rax != SYS_rt_sigsuspend) {
    }
    say("it gives %ld", (long)next_call_stop(child).rax);
    MUST(ptrace(PTRACE_SYSCALL, child, 0, 0));
    show_next(child);
    MUST(ptrace(PTRACE_SYSCALL, child, 0, SIGUSR1));
    show_next(child);
    CHECK(registers_of(child).orig_rax == SYS_rt_sigreturn);
    say("it gives %ld", (long)next_call_stop(child).rax);
    CHECK(next_call_stop(child).orig_rax == SYS_exit_group);
    kill_and_reap(child);
}

ROLE(exit_with_nine) {
    _exit(9);
}

static void *do_nothing(void *unused) {
    return unused;
}

static void start_a_family(void) {
    join_thread(start_thread(do_nothing, NULL));
    block(SIGCHLD);
    if (MUST(fork()) == 0) {
        execl(program_path, program_path, "exit_with_nine", NULL);
    }
    wait(NULL);
}

static pid_t take_new_tracee(pid_t parent) {
    unsigned long tid = 0;
    go_on(parent, 0);
    show_next(parent);
    MUST(ptrace(PTRACE_GETEVENTMSG, parent, 0, &tid));
    show_next((pid_t)tid);
    return (pid_t)tid;
}

CASE(threads_and_children_are_followed_to_their_ends) {
    pid_t child = start_traced(start_a_family, PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                                                   PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT);
    for (int stops = 2; stops <= 3; stops++) {
        pid_t tid = take_new_tracee(child);
        for (int i = 0; i < stops; i++) {
            go_on(tid, 0);
            show_next(tid);
        }
    }
    for (int i = 0; i < 2; i++) {
        go_on(child, 0);
        show_next(child);
    }
    SHOW(waitpid(-1, NULL, __WALL));
}

CASE(attaching_does_not_end_or_prolong_a_sleep) {
    pid_t child = MUST(fork());
    if (child == 0) {
        SHOW(poll(NULL, 0, 100));
        SHOW(nanosleep(&(struct timespec){.tv_nsec = 100 * 1000 * 1000}, NULL));
        _exit(0);
    }
    int status = 0;
    while (ptrace(PTRACE_ATTACH, child, 0, 0) == 0 && WIFSTOPPED(status = next_status(child))) {
        REQUIRE(WSTOPSIG(status) == SIGSTOP);
        MUST(ptrace(PTRACE_DETACH, child, 0, 0));
        pause_milliseconds(5);
    }
    CHECK((WIFSTOPPED(status) ? next_status(child) : status) == 0);
}

CASE(a_seized_process_is_interrupted_stopped_and_continued) {
    pid_t child = start_idle();
    MUST(ptrace(PTRACE_SEIZE, child, 0, 0));
    SHOW(ptrace(PTRACE_CONT, child, 0, 0));
    MUST(ptrace(PTRACE_INTERRUPT, child, 0, 0));
    show_next(child);
    go_on(child, 0);
    MUST(kill(child, SIGSTOP));
    show_next(child);
    go_on(child, SIGSTOP);
    show_next(child);
    MUST(ptrace(PTRACE_LISTEN, child, 0, 0));
    pause_milliseconds(50);
    SHOW(waitpid(child, NULL, WNOHANG));
    MUST(kill(child, SIGCONT));
    show_next(child);
    go_on(child, 0);
    show_next(child);
    kill_and_reap(child);
}

CASE(a_tracer_hears_that_a_sibling_was_killed) {
    pid_t sibling = start_idle();
    pid_t tracer = MUST(fork());
    if (tracer == 0) {
        MUST(ptrace(PTRACE_SEIZE, sibling, 0, 0));
        MUST(kill(sibling, SIGKILL));
        show_next(sibling);
        _exit(0);
    }
    show_exit(tracer);
    show_exit(sibling);
}

CASE(a_dead_tracer_lets_go_or_takes_along) {
    for (long options = 0; options <= PTRACE_O_EXITKILL; options += PTRACE_O_EXITKILL) {
        pid_t sibling = start_idle();
        pid_t tracer = MUST(fork());
        if (tracer == 0) {
            MUST(ptrace(PTRACE_SEIZE, sibling, 0, options));
            MUST(ptrace(PTRACE_INTERRUPT, sibling, 0, 0));
            show_next(sibling);
            MUST(raise(SIGKILL));
        }
        show_exit(tracer);
        MUST(kill(sibling, SIGTERM));
        show_exit(sibling);
    }
}

static void show_word(void) {
    say("the word is %ld", word);
}

CASE(memory_and_registers_of_a_stopped_thread) {
    pid_t child = start_traced(show_word, 0);
    struct user_fpregs_struct vectors;
    struct iovec part = {&vectors, sizeof vectors};
    SHOW(ptrace(PTRACE_PEEKDATA, child, &word, 0));
    SHOW(ptrace(PTRACE_POKEDATA, child, &word, 8L));
    SHOW(ptrace(PTRACE_PEEKDATA, child, 8L, 0));
    SHOW(ptrace(PTRACE_PEEKUSER, child, 3L, 0));
    SHOW(ptrace(PTRACE_GETREGS, child, 0, bad_pointer()));
    SHOW(ptrace(PTRACE_GETREGSET, child, NT_FPREGSET, &part));
    say("%zu bytes, control word %#x", part.iov_len, vectors.cwd);
    CHECK(registers_of(child).fs_base == (uintptr_t)__builtin_thread_pointer());
    SHOW(ptrace(PTRACE_CONT, child, 0, 65L));
    SHOW(ptrace(PTRACE_ATTACH, child, 0, 0));
    SHOW(ptrace(PTRACE_ATTACH, getpid(), 0, 0));
    SHOW(ptrace(PTRACE_CONT, getpid(), 0, 0));
    go_on(child, 0);
    show_next(child);
}

CASE(a_running_process_has_its_memory_read_and_written) {
    char *theirs = map_anonymous(MEBIBYTE + PAGE);
    char *ours = map_anonymous(2L * MEBIBYTE);
    MUST(munmap(theirs + MEBIBYTE, PAGE));
    memset(theirs, 'a', MEBIBYTE);
    pid_t child = MUST(fork());
    if (child == 0) {
        while (word == 7) {
        }
        _exit((int)word);
    }
    struct iovec local[] = {{ours, 5}, {ours + PAGE, MEBIBYTE + PAGE}};
    struct iovec remote[] = {{theirs, MEBIBYTE}, {NULL, 1}};
    SHOW(process_vm_readv(child, local, 2, remote, 2, 0));
    CHECK(memcmp(ours + PAGE, theirs, MEBIBYTE - 5) == 0);
    SHOW(process_vm_readv(child, local, 2, remote + 1, 1, 0));
    SHOW(process_vm_readv(child, local, 2, remote, 1, 1));
    SHOW(process_vm_readv(getpid(), local, 1, remote, 1, 0));
    long five = 5;
    SHOW(process_vm_writev(child, &(struct iovec){&five, sizeof five}, 1,
                           &(struct iovec){(void *)&word, sizeof word}, 1, 0));
    show_exit(child);
    SHOW(process_vm_readv(child, local, 1, remote, 1, 0));
}

static atomic_int step;

static void wait_for_step(int wanted) {
    while (step != wanted) {
        syscall(SYS_sched_yield);
    }
}

static pid_t start_in_own_memory(int (*function)(void *), int flags) {
    return MUST(clone(function, map_anonymous(STACK_SIZE) + STACK_SIZE, CLONE_VM | flags, NULL));
}

static int change_files(void *unused) {
    (void)unused;
    wait_for_step(1);
    word = syscall(SYS_open, "file", O_RDONLY);
    syscall(SYS_chdir, "folder");
    syscall(SYS_umask, 077);
    return 4;
}

CASE(a_process_can_share_memory_with_or_without_descriptors) {
    make_file("file", "contents");
    MUST(mkdir("folder", 0755));
    umask(022);
    for (int flags = 0; flags <= (CLONE_FILES | CLONE_FS); flags += CLONE_FILES | CLONE_FS) {
        step = 0;
        pid_t child = start_in_own_memory(change_files, flags);
        step = 1;
        show_next(child);
        show_read((int)word);
        SHOW(access("file", F_OK));
        SHOW(umask(022));
    }
}

static int outlive_parent(void *unused) {
    (void)unused;
    while (syscall(SYS_getppid) == word) {
        syscall(SYS_sched_yield);
    }
    return (int)syscall(SYS_write, CLOSED_FD, "late", 4);
}

CASE(shared_descriptors_last_as_long_as_either_process) {
    int ends[2];
    MUST(pipe(ends));
    pid_t child = MUST(fork());
    if (child == 0) {
        word = getpid();
        MUST(dup2(ends[1], CLOSED_FD));
        start_in_own_memory(outlive_parent, CLONE_FILES | CLONE_FS);
        _exit(0);
    }
    MUST(close(ends[1]));
    show_exit(child);
    show_read(ends[0]);
    show_read(ends[0]);
}

static int stay_busy(void *unused) {
    (void)unused;
    for (step = 1; word;) {
        syscall(SYS_close, syscall(SYS_dup, 1));
        syscall(SYS_munmap, syscall(SYS_mmap, 0, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0),
                PAGE);
    }
    return 0;
}

CASE(killing_processes_that_share_memory_leaves_the_parent_whole) {
    for (int turn = 0; turn < 20; turn++) {
        step = 0;
        pid_t child = start_in_own_memory(stay_busy, CLONE_FILES | CLONE_FS);
        wait_for_step(1);
        MUST(kill(child, SIGKILL));
        REQUIRE(next_status(child) == SIGKILL);
    }
    CHECK(join_thread(start_thread(do_nothing, &step)) == &step);
}
