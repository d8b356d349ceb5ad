#include "host/init/workload.h"

#include "host/init/identity.h"
#include "host/init/landlock.h"
#include "host/init/terminal.h"
#include "ipc/exec_failure.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/service/report.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    POLL_NANOS = 100 * 1000,
};

/*
 * Once its filter is installed, the policy may leave the process no call but execve and exit_group.
 * It therefore talks to init through this page, which execve takes away.
 */
static struct progress {
    _Atomic int listener; /* Init polls it. */
    int error;            /* Init reads these two after it has waited for the process. */
    bool program_exists;
} * progress;

static const char *command;

static bool is_searched(void) {
    return command[0] && !strchr(command, '/');
}

static const char *search_path(char **environment) {
    for (char **variable = environment; *variable; variable++) {
        if (strncmp(*variable, "PATH=", strlen("PATH=")) == 0) {
            return *variable + strlen("PATH=");
        }
    }
    return "/usr/local/bin:/usr/bin:/bin";
}

/* The first executable file of that name, or else the first file, on which execve then fails. */
static void find_program(char **environment, char program[PATH_MAX]) {
    (void)snprintf(program, PATH_MAX, "%s", is_searched() ? "" : command);
    char *directories = is_searched() ? must_copy(search_path(environment)) : NULL;
    for (const char *directory; (directory = strsep(&directories, ":"));) {
        char candidate[PATH_MAX];
        struct stat status;
        (void)snprintf(candidate, sizeof candidate, "%s/%s", *directory ? directory : ".", command);
        if (stat(candidate, &status) < 0) {
            continue;
        }
        bool runs = S_ISREG(status.st_mode) && eaccess(candidate, X_OK) == 0;
        if (runs || !*program) {
            memcpy(program, candidate, PATH_MAX);
        }
        if (runs) {
            break;
        }
    }
    progress->program_exists = eaccess(program, F_OK) == 0;
}

static void restore_callers_state(const struct caller_state *caller) {
    umask(caller->umask);
    must(setrlimit(RLIMIT_NOFILE, &caller->open_files), "limit open files");
    if (caller->ignores_children) {
        (void)signal(SIGCHLD, SIG_IGN);
    }
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        must(fcntl(fd, F_SETFD, caller->has_stream[fd] ? 0 : FD_CLOEXEC), "pass a stream on");
    }
    must(syscall(SYS_close_range, STREAM_COUNT, ~0U, CLOSE_RANGE_CLOEXEC), "close descriptors");
    for (size_t i = 0; i < plan->passed_fd_count; i++) {
        must(fcntl(plan->passed_fds[i], F_SETFD, 0), "pass a descriptor on");
    }
    sigprocmask(SIG_SETMASK, &caller->signal_mask, NULL);
}

/* The launcher has taken the next higher priority, so that it can always end the workload. */
static void yield_to_launcher(void) {
    if (plan->scheduling.has_policy && plan_is_real_time(plan)) {
        struct sched_param parameter = {.sched_priority = plan->scheduling.priority};
        must(sched_setparam(0, &parameter), "take the workload's priority");
    }
}

static _Noreturn void become_workload(const struct handover *handover) {
    const struct host_init_setup *setup = &handover->host_init;
    cgroup_enter(&setup->cgroups);
    must(unshare(CLONE_NEWCGROUP), "create the sandbox's cgroup namespace");
    must(setpgid(0, 0), "start the workload's process group");
    terminal_take_foreground();
    yield_to_launcher();
    landlock_confine();
    identity_assume(setup->is_mapped_by_root);
    if (chdir(plan->workdir) < 0) {
        fail(NULL, "cannot enter the workdir %s: %s", plan->workdir, strerror(errno));
    }
    char program[PATH_MAX];
    find_program(handover->environment, program);
    restore_callers_state(&setup->caller);

    progress->listener = install_listening_filter(&plan->filters[ROLE_GUEST]);
    execve(program, handover->command, handover->environment);
    progress->error = errno;
    _exit(errno == ENOENT || errno == ENOTDIR ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

int workload_start(const struct handover *handover) {
    command = handover->command[0];
    progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(progress == MAP_FAILED ? -1 : 0, "share a page with the workload");
    if (must(syscall(SYS_clone, CLONE_FILES | SIGCHLD, 0, 0, 0, 0), "start the workload") == 0) {
        become_workload(handover);
    }
    for (siginfo_t ended = {0}; !progress->listener;) {
        if (ended.si_pid) { /* If it has exited, it has said why. */
            _exit(ended.si_code == CLD_EXITED ? EXIT_SANDBOX_FAILED : 128 + ended.si_status);
        }
        nanosleep(&(struct timespec){.tv_nsec = POLL_NANOS}, NULL);
        must(waitid(P_PID, FIRST_CHILD_PID, &ended, WEXITED | WNOHANG | WNOWAIT),
             "start the workload");
    }
    return progress->listener;
}

void workload_explain_end(void) {
    if (progress->error) {
        const char *cause =
            explain_exec_failure(progress->error, progress->program_exists, is_searched());
        char text[1024];
        (void)snprintf(text, sizeof text, "cannot run \"%.512s\": %s", command,
                       cause ? cause : strerrordesc_np(progress->error));
        report_send(&(struct report_details){
            .kind = REPORT_CANNOT_RUN,
            .detail = missing_part_of(progress->error, progress->program_exists, is_searched()),
            .text = text});
    }
}
