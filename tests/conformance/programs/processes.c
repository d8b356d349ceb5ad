// Creating processes, waiting for them, and process groups.
#include "harness.h"

#include <sched.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

static pid_t start_exiting_child(int code) {
    pid_t child = MUST(fork());
    if (child == 0) {
        _exit(code);
    }
    return child;
}

static pid_t start_idle_child(void) {
    pid_t child = MUST(fork());
    if (child == 0) {
        wait_to_be_killed();
    }
    return child;
}

CASE(fork_gives_the_child_its_own_identity) {
    pid_t parent = getpid();
    for (int turn = 0; turn < 12; turn++) {
        pid_t child = MUST(turn % 2 == 0 ? fork() : syscall(SYS_fork));
        if (child == 0) {
            CHECK(getppid() == parent && getpid() != parent);
            CHECK(syscall(SYS_gettid) == getpid());
            _exit(250 + turn);
        }
        show_exit(child);
    }
}

CASE(vfork_shares_memory_but_not_descriptors) {
    static volatile pid_t reported;
    int fd = open_new("file", "still open");
    pid_t parent = getpid();
    for (int turn = 0; turn < HOT; turn++) {
        // NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
        pid_t child = vfork();
        if (child == 0) {
            reported = getpid();
            _exit(close(fd));
        }
        // NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork)
        REQUIRE(reported == child && getpid() == parent);
        show_exit(child);
    }
    show_read(fd);
}

static int store_and_exit(void *word) {
    *(int *)word = 1;
    return access(".", F_OK) + 5;
}

CASE(clone_runs_a_function_on_a_new_stack) {
    char *stack = map_anonymous(MEBIBYTE) + MEBIBYTE;
    int word = 0;
    pid_t told = 0;
    pid_t child = MUST(clone(store_and_exit, stack, SIGCHLD | CLONE_PARENT_SETTID, &word, &told));
    show_exit(child);
    CHECK(told == child);
    SHOW(word);
    show_exit(MUST(clone(store_and_exit, stack, SIGCHLD | CLONE_VM | CLONE_VFORK, &word)));
    SHOW(word);
    SHOW(clone(store_and_exit, stack, CLONE_SIGHAND, &word));
}

static int compare_tid_word(void *word) {
    return *(int *)word != syscall(SYS_gettid);
}

CASE(clone_sets_and_clears_the_childs_tid_word) {
    const int words = CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD;
    const int sharing[] = {0, CLONE_VM | CLONE_VFORK};
    char *stack = map_anonymous(MEBIBYTE) + MEBIBYTE;
    for (size_t i = 0; i < sizeof sharing / sizeof *sharing; i++) {
        int word = -1;
        int flags = sharing[i] | words;
        show_exit(MUST(clone(compare_tid_word, stack, flags, &word, NULL, NULL, &word)));
        SHOW(word);
        show_exit(MUST(clone(compare_tid_word, stack, flags, &word, NULL, NULL, bad_pointer())));
    }
}

CASE(many_children_come_and_go) {
    int total = 0;
    for (int batch = 0; batch < 6; batch++) {
        for (int code = 0; code < 100; code++) {
            start_exiting_child(code);
        }
        for (int status; wait(&status) > 0;) {
            total += WEXITSTATUS(status);
        }
    }
    SHOW(total);
}

CASE(wait4_selects_polls_and_checks) {
    int status = 0;
    struct rusage usage;
    SHOW(wait(&status));
    pid_t idle = start_idle_child();
    pid_t done = start_exiting_child(3);
    SHOW(waitpid(idle, &status, WNOHANG));
    SHOW(waitpid(getpid(), &status, 0));
    SHOW(waitpid(-1, &status, 0x100));
    CHECK(wait4(0, &status, 0, &usage) == done);
    show_status(status);
    CHECK(usage.ru_maxrss > 0);
    MUST(kill(idle, SIGTERM));
    SHOW(waitpid(idle, bad_pointer(), 0));
    SHOW(wait(&status));
}

CASE(waitid_can_look_without_reaping) {
    pid_t child = start_exiting_child(4);
    siginfo_t info;
    SHOW(waitid(P_PID, child, &info, 0));
    SHOW(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
    say("signal %d, code %d, status %d", info.si_signo, info.si_code, info.si_status);
    CHECK(info.si_pid == child && info.si_uid == getuid());
    SHOW(kill(child, 0));
    SHOW(waitid(P_ALL, 0, &info, WEXITED));
    SHOW(kill(child, 0));
    child = start_idle_child();
    SHOW(waitid(P_ALL, 0, &info, WEXITED | WNOHANG));
    SHOW(info.si_pid);
    kill_and_reap(child);
}

CASE(stops_and_continues_are_reported) {
    pid_t child = start_idle_child();
    int status = 0;
    MUST(kill(child, SIGSTOP));
    MUST(waitpid(child, &status, WUNTRACED));
    show_status(status);
    MUST(kill(child, SIGCONT));
    MUST(waitpid(child, &status, WCONTINUED));
    show_status(status);
    MUST(kill(child, SIGTERM));
    show_exit(child);
}

CASE(sigchld_describes_the_child) {
    sigset_t set = set_of(SIGCHLD);
    siginfo_t info;
    block(SIGCHLD);
    pid_t child = start_exiting_child(6);
    SHOW(sigwaitinfo(&set, &info));
    say("code %d, status %d", info.si_code, info.si_status);
    CHECK(info.si_pid == child);
}

CASE(ignoring_sigchld_leaves_no_zombies) {
    handle(SIGCHLD, SIG_IGN, 0);
    start_exiting_child(0);
    SHOW(wait(NULL));
    handle(SIGCHLD, count_signal, SA_NOCLDWAIT | SA_RESTART);
    start_exiting_child(0);
    SHOW(wait(NULL));
}

static void leave_an_orphan(void) {
    pid_t parent = getpid();
    if (MUST(fork()) == 0) {
        while (getppid() == parent) {
            pause_milliseconds(1);
        }
        MUST(write(4, "adopted", 7));
    }
}

CASE(an_orphan_gets_a_new_parent) {
    int ends[2];
    MUST(pipe(ends));
    run_in_child(leave_an_orphan);
    MUST(close(ends[1]));
    show_read(ends[0]);
    show_read(ends[0]);
}

static void leave_a_doomed_orphan(void) {
    int ready[2];
    MUST(pipe(ready));
    if (MUST(fork()) == 0) {
        int number = 0;
        SHOW(prctl(PR_SET_PDEATHSIG, SIGKILL));
        SHOW(prctl(PR_GET_PDEATHSIG, &number));
        SHOW(number);
        MUST(write(ready[1], "armed", 5));
        wait_to_be_killed();
    }
    show_read(ready[0]);
}

CASE(the_parent_death_signal_is_sent) {
    int ends[2];
    MUST(pipe(ends));
    run_in_child(leave_a_doomed_orphan);
    MUST(close(ends[1]));
    show_read(ends[0]);
}

static void start_session(void) {
    CHECK(getpgrp() == getpgid(getppid()));
    CHECK(setsid() == getpid());
    CHECK(getsid(0) == getpid() && getpgrp() == getpid());
    SHOW(setsid());
    SHOW(setpgid(0, 0));
}

CASE(setsid_starts_a_session_once) {
    run_in_child(start_session);
    SHOW(getsid(0x7ffffff0));
    SHOW(getpgid(0x7ffffff0));
    SHOW(setpgid(0, -1));
}

CASE(a_signal_to_a_group_reaches_only_its_members) {
    pid_t leader = start_idle_child();
    pid_t member = start_idle_child();
    pid_t outsider = start_idle_child();
    SHOW(setpgid(leader, 0));
    SHOW(setpgid(member, leader));
    SHOW(kill(-leader, SIGTERM));
    for (int status; waitpid(-leader, &status, 0) > 0;) {
        show_status(status);
    }
    SHOW(waitpid(outsider, NULL, WNOHANG));
    kill_and_reap(outsider);
}

// The child spends nearly all its time inside calls that change what the two share.
CASE(a_stopped_process_holds_up_nobody) {
    int ends[2];
    MUST(pipe2(ends, O_NONBLOCK));
    pid_t child = MUST(fork());
    for (char byte; child == 0;) {
        close(dup(ends[0]));
        REQUIRE(write(ends[1], "c", 1) == 1 && read(ends[0], &byte, 1) >= -1);
    }
    for (int round = 0; round < 200; round++) {
        int status;
        char byte;
        MUST(kill(child, SIGSTOP));
        REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
        MUST(close(MUST(dup(ends[1]))));
        REQUIRE(write(ends[1], "p", 1) == 1 && read(ends[0], &byte, 1) == 1);
        MUST(kill(child, SIGCONT));
        pause_milliseconds(1);
    }
    kill_and_reap(child);
    say("never held up");
}

static _Noreturn void churn_descriptors(void) {
    for (;;) {
        int ends[2];
        int watcher = MUST(epoll_create1(0));
        MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        MUST(epoll_ctl(watcher, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){.events = EPOLLIN}));
        REQUIRE(write(ends[1], "x", 1) == 1);
        MUST(flock(MUST(open("lock", O_RDWR | O_CREAT, 0644)), LOCK_EX));
        MUST(syscall(SYS_close_range, watcher, ~0U, 0));
    }
}

static void *churn_in_thread(void *unused) {
    while (unused == NULL) {
        MUST(getppid());
    }
    return NULL;
}

// The kills land at arbitrary instructions, most of them in the middle of a call.
CASE(a_killed_process_holds_nothing_once_it_is_reaped) {
    for (int round = 0; round < 300; round++) {
        int ends[2];
        char byte;
        MUST(pipe2(ends, O_NONBLOCK));
        pid_t child = MUST(fork());
        if (child == 0 && round % 2) {
            start_thread(churn_in_thread, NULL);
        }
        if (child == 0) {
            churn_descriptors();
        }
        MUST(close(ends[1]));
        MUST(nanosleep(&(struct timespec){0, round * 5000L}, NULL));
        kill_and_reap(child);
        REQUIRE(read(ends[0], &byte, 1) == 0);
        int lock = MUST(open("lock", O_RDWR | O_CREAT, 0644));
        MUST(flock(lock, LOCK_EX | LOCK_NB));
        MUST(close(lock));
        MUST(close(ends[0]));
    }
    say("nothing was left");
}
