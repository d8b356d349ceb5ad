// Dispositions, masks, queues, and how signals interrupt calls.
#include "harness.h"

#include <sys/socket.h>

static int ends[2];
static siginfo_t last_info;

static void keep_info(int number, siginfo_t *info, void *context) {
    (void)context;
    last_info = *info;
    count_signal(number);
}

static bool is_pending(int number) {
    sigset_t pending;
    MUST(sigpending(&pending));
    return sigismember(&pending, number);
}

CASE(default_actions_end_or_spare_the_process) {
    const int numbers[] = {SIGHUP,  SIGILL,  SIGTRAP, SIGABRT, SIGBUS, SIGFPE,   SIGSEGV,
                           SIGALRM, SIGTERM, SIGCHLD, SIGURG,  SIGSYS, SIGWINCH, SIGRTMAX};
    handle(SIGHUP, SIG_DFL, 0);
    for (size_t index = 0; index < sizeof numbers / sizeof *numbers; index++) {
        pid_t child = MUST(fork());
        if (child == 0) {
            _exit(raise(numbers[index]));
        }
        show_exit(child);
    }
}

CASE(sigaction_returns_what_was_set) {
    struct sigaction action = {.sa_handler = count_signal, .sa_flags = SA_RESTART | SA_NODEFER};
    struct sigaction old;
    sigfillset(&action.sa_mask);
    MUST(sigaction(SIGUSR1, &action, &old));
    CHECK(old.sa_handler == SIG_DFL);
    MUST(sigaction(SIGUSR1, NULL, &old));
    CHECK(old.sa_handler == count_signal);
    SHOW(old.sa_flags);
    SHOW(sigismember(&old.sa_mask, SIGSYS));
    SHOW(sigismember(&old.sa_mask, SIGKILL));
}

CASE(arguments_are_checked) {
    struct sigaction action = {.sa_handler = count_signal};
    sigset_t set = set_of(0);
    SHOW(sigaction(SIGKILL, &action, NULL));
    SHOW(sigaction(SIGSTOP, NULL, &action));
    SHOW(syscall(SYS_rt_sigaction, 0, NULL, NULL, 8));
    SHOW(syscall(SYS_rt_sigaction, 65, NULL, NULL, 8));
    SHOW(syscall(SYS_rt_sigaction, SIGUSR1, NULL, NULL, 4));
    SHOW(syscall(SYS_rt_sigaction, SIGUSR1, bad_pointer(), NULL, 8));
    SHOW(syscall(SYS_rt_sigaction, SIGUSR1, NULL, bad_pointer(), 8));
    SHOW(syscall(SYS_rt_sigprocmask, 77, &set, NULL, 8));
    SHOW(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &set, NULL, 4));
    SHOW(syscall(SYS_rt_sigprocmask, SIG_BLOCK, bad_pointer(), NULL, 8));
    SHOW(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, bad_pointer(), 8));
    SHOW(syscall(SYS_rt_sigpending, bad_pointer(), 8));
    SHOW(syscall(SYS_rt_sigsuspend, bad_pointer(), 8));
    SHOW(syscall(SYS_rt_sigtimedwait, bad_pointer(), NULL, NULL, 8));
    SHOW(kill(getpid(), 65));
    SHOW(kill(0x7ffffff0, 0));
    SHOW(syscall(SYS_tkill, -1, 0));
    SHOW(syscall(SYS_tgkill, getpid(), 0x7ffffff0, 0));
}

static void show_last_info(void) {
    say("signal %d, code %d, seen %d", last_info.si_signo, last_info.si_code, signals_seen);
    CHECK(last_info.si_pid == getpid() && last_info.si_uid == getuid());
}

CASE(siginfo_tells_how_a_signal_was_sent) {
    handle_with_info(SIGUSR1, keep_info, 0);
    MUST(kill(getpid(), SIGUSR1));
    show_last_info();
    MUST(syscall(SYS_tkill, syscall(SYS_gettid), SIGUSR1));
    show_last_info();
    MUST(syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), SIGUSR1));
    show_last_info();
    siginfo_t info = last_info;
    info.si_code = SI_QUEUE;
    info.si_value.sival_int = 11;
    MUST(syscall(SYS_rt_sigqueueinfo, getpid(), SIGUSR1, &info));
    show_last_info();
    SHOW(last_info.si_value.sival_int);
    info.si_value.sival_int = 12;
    MUST(syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), SIGUSR1, &info));
    SHOW(last_info.si_value.sival_int);
}

CASE(a_signal_to_another_process_s_thread_names_its_sender) {
    sigset_t set = set_of(SIGRTMIN);
    block(SIGRTMIN);
    pid_t child = MUST(fork());
    if (child == 0) {
        for (int i = 0; i < 2; i++) {
            siginfo_t info;
            MUST(syscall(SYS_rt_sigtimedwait, &set, &info, NULL, 8));
            CHECK(info.si_code == SI_TKILL && info.si_errno == 0 && !info.si_value.sival_ptr);
            CHECK(info.si_pid == getppid() && info.si_uid == getuid());
        }
        _exit(0);
    }
    REQUIRE(syscall(SYS_tgkill, child, child, 65) == -1 && errno == EINVAL);
    REQUIRE(syscall(SYS_tgkill, getpid(), child, SIGRTMIN) == -1 && errno == ESRCH);
    MUST(syscall(SYS_tgkill, child, child, SIGRTMIN));
    MUST(syscall(SYS_tkill, child, SIGRTMIN));
    show_exit(child);
}

CASE(blocked_signals_merge_and_arrive_on_unblocking) {
    handle(SIGUSR1, count_signal, 0);
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    MUST(raise(SIGUSR1));
    SHOW(is_pending(SIGUSR1));
    SHOW(signals_seen);
    unblock(SIGUSR1);
    SHOW(signals_seen);
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    handle(SIGUSR1, SIG_IGN, 0);
    SHOW(is_pending(SIGUSR1));
}

static void print_value(int number, siginfo_t *info, void *context) {
    (void)context;
    say("real-time signal %d carries %d", number - SIGRTMIN, info->si_value.sival_int);
}

CASE(real_time_signals_queue_in_order) {
    handle_with_info(SIGRTMIN, print_value, 0);
    block(SIGRTMIN);
    for (int value = 0; value < 5; value++) {
        MUST(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = value}));
    }
    unblock(SIGRTMIN);
}

static void raise_again(int number) {
    int depth = ++signals_seen;
    say("enter %d: own signal blocked %d, SIGUSR2 blocked %d", depth, is_blocked(number),
        is_blocked(SIGUSR2));
    if (depth < 3) {
        MUST(raise(number));
    }
    say("leave %d", depth);
}

CASE(a_handler_defers_its_own_signal_and_its_mask) {
    struct sigaction action = {.sa_handler = raise_again, .sa_mask = set_of(SIGUSR2)};
    MUST(sigaction(SIGUSR1, &action, NULL));
    MUST(raise(SIGUSR1));
    SHOW(is_blocked(SIGUSR2));
}

CASE(nodefer_handlers_nest) {
    handle(SIGUSR1, raise_again, SA_NODEFER);
    MUST(raise(SIGUSR1));
}

static void raise_twice(void) {
    handle(SIGUSR1, count_signal, (int)SA_RESETHAND);
    MUST(raise(SIGUSR1));
    SHOW(signals_seen);
    MUST(raise(SIGUSR1));
}

CASE(resethand_handlers_run_once) {
    run_in_child(raise_twice);
}

static void write_on_third_tick(int number) {
    (void)number;
    if (++signals_seen == 3) {
        MUST(write(ends[1], "third", 5));
    }
}

CASE(sa_restart_resumes_a_read) {
    MUST(pipe(ends));
    handle(SIGALRM, write_on_third_tick, SA_RESTART);
    tick_every(5000);
    show_read(ends[0]);
}

CASE(sa_restart_resumes_a_wait) {
    MUST(pipe(ends));
    if (MUST(fork()) == 0) {
        show_read(ends[0]);
        _exit(0);
    }
    handle(SIGALRM, write_on_third_tick, SA_RESTART);
    tick_every(5000);
    CHECK(wait(NULL) > 0);
}

CASE(without_sa_restart_blocking_calls_give_eintr) {
    int pair[2];
    MUST(pipe(ends));
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    pid_t child = MUST(fork());
    if (child == 0) {
        wait_to_be_killed();
    }
    handle(SIGALRM, count_signal, 0);
    tick_every(5000);
    show_read(ends[0]);
    show_read(pair[0]);
    fill_until_blocked(ends[1]);
    SHOW(write(ends[1], "x", 1));
    SHOW(wait(NULL));
    kill_and_reap(child);
}

CASE(sleeps_and_polls_never_restart) {
    struct timespec time = {10, 0};
    handle(SIGALRM, count_signal, SA_RESTART);
    tick_every(5000);
    SHOW(pause());
    SHOW(poll(NULL, 0, -1));
    SHOW(select(0, NULL, NULL, NULL, NULL));
    SHOW(nanosleep(&time, NULL));
}

CASE(an_interrupted_write_reports_its_progress) {
    MUST(pipe(ends));
    handle(SIGALRM, count_signal, SA_RESTART);
    tick_every(20000);
    SHOW(write(ends[1], map_anonymous(MEBIBYTE), MEBIBYTE));
}

CASE(ignored_and_blocked_signals_interrupt_nothing) {
    handle(SIGALRM, SIG_IGN, 0);
    tick_every(2000);
    SHOW(poll(NULL, 0, 20));
    block(SIGALRM);
    handle(SIGALRM, count_signal, 0);
    SHOW(poll(NULL, 0, 20));
    SHOW(signals_seen);
}

CASE(sigsuspend_swaps_the_mask_atomically) {
    sigset_t all_but_one;
    sigfillset(&all_but_one);
    sigdelset(&all_but_one, SIGUSR1);
    handle(SIGUSR1, raise_again, 0);
    signals_seen = 2;
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    SHOW(sigsuspend(&all_but_one));
    SHOW(is_blocked(SIGUSR1));
    SHOW(is_blocked(SIGUSR2));
}

CASE(sigtimedwait_takes_a_signal_or_times_out) {
    sigset_t set = set_of(SIGUSR1);
    struct timespec brief = {0, 1000000};
    struct timespec invalid = {0, -1};
    handle(SIGUSR1, count_signal, 0);
    block(SIGUSR1);
    SHOW(sigtimedwait(&set, NULL, &brief));
    SHOW(sigtimedwait(&set, NULL, &invalid));
    MUST(kill(getpid(), SIGUSR1));
    SHOW(sigtimedwait(&set, &last_info, NULL));
    show_last_info();
    handle(SIGALRM, count_signal, SA_RESTART);
    tick_every(5000);
    SHOW(sigtimedwait(&set, NULL, NULL));
}

static void report_inherited(void) {
    SHOW(is_blocked(SIGUSR1));
    SHOW(is_pending(SIGUSR1));
    MUST(raise(SIGUSR2));
    SHOW(signals_seen);
}

CASE(fork_keeps_handlers_and_masks_but_not_pending_signals) {
    handle(SIGUSR2, count_signal, 0);
    block(SIGUSR1);
    MUST(raise(SIGUSR1));
    run_in_child(report_inherited);
}

CASE(sigsys_can_be_handled) {
    handle_with_info(SIGSYS, keep_info, 0);
    SHOW(access(".", F_OK));
    SHOW(signals_seen);
    MUST(kill(getpid(), SIGSYS));
    show_last_info();
}

CASE(sigsys_can_be_blocked) {
    handle(SIGSYS, count_signal, 0);
    block(SIGSYS);
    MUST(raise(SIGSYS));
    SHOW(access(".", F_OK));
    SHOW(is_blocked(SIGSYS));
    SHOW(is_pending(SIGSYS));
    SHOW(signals_seen);
    unblock(SIGSYS);
    SHOW(signals_seen);
}

CASE(sigsys_can_be_ignored) {
    handle(SIGSYS, SIG_IGN, 0);
    SHOW(raise(SIGSYS));
    SHOW(access(".", F_OK));
}

static void make_cold_calls(int number) {
    (void)number;
    SHOW(access(".", F_OK));
    SHOW(is_blocked(SIGSYS));
    SHOW(is_blocked(SIGKILL));
    SHOW(chdir(bad_pointer()));
}

CASE(calls_work_with_every_signal_blocked) {
    struct sigaction action = {.sa_handler = make_cold_calls};
    sigfillset(&action.sa_mask);
    MUST(sigaction(SIGUSR1, &action, NULL));
    MUST(raise(SIGUSR1));
    SHOW(is_blocked(SIGSYS));
    MUST(sigprocmask(SIG_SETMASK, &action.sa_mask, NULL));
    make_cold_calls(0);
}

static void transfer_in_a_storm(int flags) {
    handle(SIGUSR1, count_signal, flags);
    MUST(pipe(ends));
    pid_t receiver = getpid();
    pid_t sender = MUST(fork());
    if (sender == 0) {
        while (signals_seen == 0) {
            pause_milliseconds(1);
        }
        send_pattern(ends[1], 8L * MEBIBYTE);
        _exit(0);
    }
    MUST(close(ends[1]));
    pid_t storm = MUST(fork());
    if (storm == 0) {
        for (long turn = 0; turn < 200000 && kill(receiver, SIGUSR1) == 0; turn++) {
            kill(sender, SIGUSR1);
            MUST(nanosleep(&(struct timespec){0, 1000}, NULL));
        }
        _exit(0);
    }
    SHOW(receive_pattern(ends[0]));
    kill_and_reap(storm);
    show_exit(sender);
    CHECK(signals_seen > 0);
}

CASE(a_storm_of_interruptions_loses_no_bytes) {
    transfer_in_a_storm(0);
}

CASE(a_storm_of_restarts_loses_no_bytes) {
    transfer_in_a_storm(SA_RESTART);
}

static void use_files_in_handler(int number) {
    int saved = errno;
    MUST(close(MUST(open(".", O_RDONLY))));
    count_signal(number);
    errno = saved;
}

CASE(file_calls_never_give_eintr) {
    handle(SIGALRM, use_files_in_handler, 0);
    tick_every(1000);
    while (signals_seen < 50) {
        char buffer[8];
        int fd = MUST(open("file", O_RDWR | O_CREAT | O_EXCL, 0644));
        REQUIRE(write(fd, "data", 4) == 4 && pread(fd, buffer, sizeof buffer, 0) == 4);
        REQUIRE(stat_path("file").st_size == 4);
        MUST(close(fd));
        MUST(unlink("file"));
    }
    tick_every(0);
    SHOW(dup(STDIN_FILENO));
}
