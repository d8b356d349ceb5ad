// Replacing the program: arguments, scripts, errors and what survives.
#include "harness.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>

static char *no_environment[] = {NULL};

static void make_executable(const char *path, const char *content) {
    make_file(path, content);
    MUST(chmod(path, 0755));
}

static void try_executing(char *path) {
    pid_t child = MUST(fork());
    if (child == 0) {
        char *arguments[] = {"name", "first", NULL};
        show_result(path, execve(path, arguments, no_environment));
        _exit(0);
    }
    show_exit(child);
}

ROLE(echo) {
    for (char **argument = role_arguments; *argument != NULL; argument++) {
        say("argument \"%s\"", *argument);
    }
    for (char **variable = environ; *variable != NULL; variable++) {
        say("variable \"%s\"", *variable);
    }
}

CASE(arguments_and_environment_pass_unchanged) {
    char *arguments[] = {"any name", "echo", "", "two words", "--flag", NULL};
    char *environment[] = {"A=1", "A=2", "no equals sign", "", NULL};
    MUST(execve(program_path, arguments, environment));
}

CASE(a_null_environment_is_empty) {
    char *arguments[] = {"name", "echo", "only this", NULL};
    MUST(syscall(SYS_execve, program_path, arguments, NULL));
}

ROLE(measure) {
    long count = 0;
    long bytes = 0;
    for (; role_arguments[count] != NULL; count++) {
        bytes += (long)strlen(role_arguments[count]);
    }
    SHOW(count);
    SHOW(bytes);
}

CASE(a_megabyte_of_arguments_fits_and_more_does_not) {
    enum {
        COUNT = 20000,
        LONGEST = 32 * PAGE
    };
    static char *arguments[COUNT + 1] = {"name", "measure"};
    char *text = memset(map_anonymous(LONGEST + 1), 'x', LONGEST);
    arguments[2] = text;
    SHOW(execve(program_path, arguments, no_environment));
    for (int index = 2; index < COUNT; index++) {
        arguments[index] = text + LONGEST - 1000;
    }
    SHOW(execve(program_path, arguments, no_environment));
    for (int index = 2; index < COUNT; index++) {
        arguments[index] = text + LONGEST - 45;
    }
    arguments[2] = text + 1;
    MUST(execve(program_path, arguments, no_environment));
}

CASE(failures_name_their_cause) {
    make_file("plain", "#!/bin/sh\n");
    make_executable("text", "no interpreter line\n");
    make_executable("empty", "");
    make_executable("truncated", "\177ELF\2\1\1");
    MUST(symlink("loop", "loop"));
    char *paths[] = {"missing", "plain", ".", "text", "empty", "truncated", "loop", "plain/x", ""};
    for (size_t index = 0; index < sizeof paths / sizeof *paths; index++) {
        try_executing(paths[index]);
    }
}

CASE(a_failed_exec_changes_nothing) {
    int fd = MUST(open(".", O_RDONLY | O_CLOEXEC));
    char *arguments[] = {"name", "echo", NULL};
    char *bad_arguments[] = {"name", bad_pointer(), NULL};
    handle(SIGUSR1, count_signal, 0);
    SHOW(execve(bad_pointer(), arguments, no_environment));
    SHOW(execve(program_path, bad_pointer(), no_environment));
    SHOW(execve(program_path, bad_arguments, no_environment));
    SHOW(execve(program_path, arguments, bad_pointer()));
    SHOW(fcntl(fd, F_GETFD));
    MUST(raise(SIGUSR1));
    SHOW(signals_seen);
}

CASE(scripts_get_one_interpreter_argument) {
    make_executable("shell", "#!/bin/sh\necho \"$0\" \"$@\"; exit 3\n");
    make_executable("spaced", "#! \t/bin/echo  one  argument \t\nignored\n");
    make_executable("unterminated", "#!/bin/echo");
    make_executable("nested", "#!./spaced inner\n");
    try_executing("./shell");
    try_executing("spaced");
    try_executing("unterminated");
    try_executing("nested");
}

CASE(broken_scripts_name_their_cause) {
    make_file("plain", "");
    make_executable("no-name", "#!\n");
    make_executable("no-interpreter", "#!/missing\n");
    make_executable("bad-interpreter", "#!plain\n");
    make_executable("recursive", "#!recursive\n");
    try_executing("no-name");
    try_executing("no-interpreter");
    try_executing("bad-interpreter");
    try_executing("recursive");
}

CASE(a_program_just_written_runs) {
    int source = MUST(open(program_path, O_RDONLY));
    int copy = MUST(open("copy", O_WRONLY | O_CREAT, 0755));
    char buffer[PAGE];
    for (long size; (size = MUST(read(source, buffer, sizeof buffer))) > 0;) {
        REQUIRE(write(copy, buffer, size) == size);
    }
    MUST(close(copy));
    MUST(execle("copy", "copy", "echo", "from the copy", NULL, no_environment));
}

static void execute_descriptor(void) {
    char *arguments[] = {"name", "echo", "by descriptor", NULL};
    MUST(fexecve(MUST(open(program_path, O_PATH | O_CLOEXEC)), arguments, no_environment));
}

CASE(execveat_takes_descriptors_and_flags) {
    run_in_child(execute_descriptor);
    MUST(symlink(program_path, "link"));
    int directory = MUST(open(".", O_RDONLY));
    MUST(chdir("/"));
    char *arguments[] = {"name", "echo", "by directory", NULL};
    SHOW(syscall(SYS_execveat, directory, "link", arguments, NULL, AT_SYMLINK_NOFOLLOW));
    SHOW(syscall(SYS_execveat, directory, "link", arguments, NULL, 0x1));
    SHOW(syscall(SYS_execveat, CLOSED_FD, "link", arguments, NULL, 0));
    MUST(syscall(SYS_execveat, directory, "link", arguments, NULL, 0));
}

CASE(a_script_runs_from_its_descriptor) {
    make_executable("script", "#!/bin/sh\necho \"$0\"\n");
    char *arguments[] = {"name", NULL};
    MUST(fexecve(MUST(open("script", O_RDONLY)), arguments, no_environment));
}

ROLE(report_signals) {
    const int numbers[] = {SIGUSR1, SIGUSR2, SIGTERM, SIGSYS, SIGSEGV};
    sigset_t pending;
    MUST(sigpending(&pending));
    for (size_t index = 0; index < sizeof numbers / sizeof *numbers; index++) {
        struct sigaction action;
        MUST(sigaction(numbers[index], NULL, &action));
        say("signal %d: default %d, ignored %d, blocked %d, pending %d", numbers[index],
            action.sa_handler == SIG_DFL, action.sa_handler == SIG_IGN, is_blocked(numbers[index]),
            sigismember(&pending, numbers[index]));
    }
    stack_t stack;
    MUST(sigaltstack(NULL, &stack));
    SHOW(stack.ss_flags);
}

CASE(handlers_reset_while_masks_and_ignored_signals_stay) {
    stack_t stack = {.ss_sp = map_anonymous(MEBIBYTE), .ss_size = MEBIBYTE};
    MUST(sigaltstack(&stack, NULL));
    handle(SIGUSR1, count_signal, 0);
    handle(SIGUSR2, SIG_IGN, 0);
    handle(SIGSYS, SIG_IGN, 0);
    block(SIGTERM);
    block(SIGSYS);
    block(SIGSEGV);
    MUST(raise(SIGTERM));
    MUST(execl(program_path, program_path, "report_signals", NULL));
}

ROLE(report_process) {
    struct rlimit limit;
    MUST(getrlimit(RLIMIT_NOFILE, &limit));
    SHOW(limit.rlim_cur);
    SHOW(umask(0));
    show_file("inner");
    CHECK(getpid() == strtol(role_arguments[0], NULL, 10));
    CHECK(alarm(0) > 50);
}

CASE(pid_directory_umask_limits_and_alarm_stay) {
    char pid[16];
    (void)snprintf(pid, sizeof pid, "%d", getpid());
    MUST(mkdir("dir", 0755));
    MUST(chdir("dir"));
    make_file("inner", "found");
    umask(077);
    alarm(100);
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){50, 50}));
    MUST(execl(program_path, program_path, "report_process", pid, NULL));
}

CASE(posix_spawn_applies_actions_and_reports_errors) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, 1, "output", O_WRONLY | O_CREAT | O_APPEND, 0644);
    char *arguments[] = {"echo", "x", NULL};
    pid_t child = 0;
    for (int turn = 0; turn < 12; turn++) {
        REQUIRE(posix_spawnp(&child, "echo", &actions, NULL, arguments, no_environment) == 0);
        show_exit(child);
    }
    show_file("output");
    say("%s", error_name(posix_spawn(&child, "missing", NULL, NULL, arguments, no_environment)));
    SHOW(wait(NULL));
    posix_spawn_file_actions_destroy(&actions);
}

CASE(exec_closes_a_cloexec_pipe_while_the_child_lives) {
    int ends[2];
    MUST(pipe2(ends, O_CLOEXEC));
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(execl("/bin/sleep", "sleep", "20", NULL));
    }
    MUST(close(ends[1]));
    show_read(ends[0]);
    MUST(kill(child, SIGTERM));
    show_exit(child);
}
