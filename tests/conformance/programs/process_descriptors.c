// pidfds, clone3 and subreapers.
#include "harness.h"

#include <linux/sched.h>
#include <sys/prctl.h>

static void show_collected(int pidfd, int options) {
    siginfo_t info = {0};
    SHOW(waitid(P_PIDFD, (id_t)pidfd, &info, WEXITED | options));
    say("%d %d", info.si_code, info.si_status);
}

CASE(a_pidfd_follows_its_process) {
    pid_t child = MUST(fork());
    if (child == 0) {
        wait_to_be_killed();
    }
    int pidfd = MUST(syscall(SYS_pidfd_open, child, 0));
    SHOW(fcntl(pidfd, F_GETFD));
    SHOW(poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 0));
    show_collected(pidfd, WNOHANG);
    show_collected(MUST(syscall(SYS_pidfd_open, child, O_NONBLOCK)), 0);
    SHOW(syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0));
    SHOW(poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, 10000));
    int late = MUST(syscall(SYS_pidfd_open, child, 0));
    SHOW(poll(&(struct pollfd){late, POLLIN, 0}, 1, 0));
    CHECK(getpgid(child) == getpgrp() && getsid(child) == getsid(0));
    show_collected(late, 0);
    show_collected(pidfd, 0);
    SHOW(syscall(SYS_pidfd_send_signal, pidfd, 0, NULL, 0));
    SHOW(syscall(SYS_pidfd_open, child, 0));
    SHOW(getpgid(child));
    SHOW(syscall(SYS_pidfd_open, -1, 0));
    SHOW(syscall(SYS_pidfd_send_signal, STDOUT_FILENO, 0, NULL, 0));
}

CASE(clone_and_clone3_make_pidfds) {
    int pidfd = -1;
    if (MUST(syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, NULL, &pidfd, NULL, 0)) == 0) {
        _exit(3);
    }
    show_collected(pidfd, 0);
    struct clone_args arguments = {
        .flags = CLONE_PIDFD, .pidfd = (uintptr_t)&pidfd, .exit_signal = SIGCHLD};
    SHOW(syscall(SYS_clone3, &arguments, 8));
    if (MUST(syscall(SYS_clone3, &arguments, sizeof arguments)) == 0) {
        _exit(4);
    }
    show_collected(pidfd, 0);
    arguments.stack = PAGE;
    SHOW(syscall(SYS_clone3, &arguments, sizeof arguments));
}

CASE(a_subreaper_inherits_orphans) {
    pid_t reaper = getpid();
    int enabled = 0;
    MUST(prctl(PR_SET_CHILD_SUBREAPER, 1));
    MUST(prctl(PR_GET_CHILD_SUBREAPER, &enabled));
    SHOW(enabled);
    pid_t child = MUST(fork());
    if (child == 0) {
        pid_t parent = getpid();
        if (MUST(fork()) == 0) {
            while (getppid() == parent) {
                pause_milliseconds(1);
            }
            _exit(getppid() == reaper ? 5 : 6);
        }
        _exit(0);
    }
    show_exit(child);
    int status;
    MUST(wait(&status));
    show_status(status);
}

CASE(the_directory_of_a_process_takes_its_signals) {
    pid_t child = MUST(fork());
    if (child == 0) {
        wait_to_be_killed();
    }
    int directory = MUST(open(descriptor_path("/proc", child), O_DIRECTORY));
    int inner = MUST(openat(directory, "task", O_DIRECTORY));
    siginfo_t info = {.si_signo = SIGUSR2, .si_code = SI_QUEUE};
    SHOW(syscall(SYS_pidfd_send_signal, inner, SIGTERM, NULL, 0));
    SHOW(syscall(SYS_pidfd_send_signal, MUST(open(".", O_DIRECTORY)), SIGTERM, NULL, 0));
    SHOW(syscall(SYS_pidfd_send_signal, directory, SIGTERM, &info, 0));
    SHOW(syscall(SYS_pidfd_send_signal, directory, SIGTERM, NULL, 0));
    show_exit(child);
    SHOW(syscall(SYS_pidfd_send_signal, directory, SIGTERM, NULL, 0));
}
