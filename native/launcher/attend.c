/* What the launcher does while the sandbox runs. */
#include "launcher/launcher.h"

#include "confine/descriptors.h"
#include "confine/fail.h"
#include "confine/privileges.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int forwarding_fd;
static int terminal_fd;
static pid_t own_pid;
static volatile sig_atomic_t is_suspended;

/*
 * The guest has its own session, so job control does not apply to its reads. It does to this empty
 * one: the kernel stops the job here until it is in the foreground.
 */
static void wait_for_foreground(void) {
    char nothing;
    if (terminal_fd >= 0 && read(terminal_fd, &nothing, 0) < 0) {
        return; /* The terminal is gone, which the guest finds out for itself. */
    }
}

static void forward(int number, siginfo_t *info, void *context) {
    (void)context;
    int saved_errno = errno;
    if (number == SIGCONT && is_suspended && atomic_load(&shared->reports.terminal_readers)) {
        wait_for_foreground();
    }
    is_suspended &= number != SIGCONT;
    bool whole_job = info->si_code == SI_KERNEL || number == SIGCONT || number == SIGTSTP;
    uint8_t message = (uint8_t)(number | (whole_job ? FORWARD_TO_GROUP : 0));
    bool has_ended = write(forwarding_fd, &message, 1) < 0 && errno == EPIPE;
    if (has_ended && plan_needs_net(plan) && (number == SIGTERM || number == SIGINT)) {
        _exit(128 + number); /* Only net is left, waiting for a slow client. It ends with us. */
    }
    errno = saved_errno;
}

static int find_terminal(void) {
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        if (isatty(fd) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_WRONLY) {
            return fd;
        }
    }
    return -1;
}

static void take_report(struct report *report) {
    report->name[sizeof report->name - 1] = '\0';
    report->text[sizeof report->text - 1] = '\0';
    if (report->kind == REPORT_READS_TERMINAL) {
        wait_for_foreground();
    } else if (report->kind == REPORT_SUSPENDED) {
        is_suspended = true;
        kill(own_pid, SIGSTOP);
    } else {
        events_record(report);
        print_report(report);
    }
}

static void start_forwarding(int signal_fd) {
    static const int forwarded[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT,  SIGUSR1, SIGUSR2,
                                    SIGALRM, SIGTERM, SIGCONT, SIGWINCH, SIGTSTP, SIGPWR};
    forwarding_fd = signal_fd;
    own_pid = getpid();
    struct sigaction action = {.sa_sigaction = forward, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    sigdelset(&action.sa_mask, SIGTTIN);
    sigset_t handled;
    sigemptyset(&handled);
    for (size_t i = 0; i < sizeof forwarded / sizeof *forwarded; i++) {
        sigaddset(&handled, forwarded[i]);
    }
    for (int number = 1; number <= SIGRTMAX; number++) {
        if (number >= SIGRTMIN || sigismember(&handled, number)) {
            sigaddset(&handled, number);
            must(sigaction(number, &action, NULL), "handle a signal");
        }
    }
    sigaddset(&handled, SIGTTIN); /* with its default action */
    sigprocmask(SIG_UNBLOCK, &handled, NULL);
}

void attend_sandbox(pid_t supervisor, int reports, int signal_fd) {
    terminal_fd = find_terminal();
    const int kept[] = {STDERR_FILENO, terminal_fd, reports, signal_fd, plan->events_fd};
    keep_only_descriptors(kept, sizeof kept / sizeof *kept);
    size_t page = (size_t)getpagesize();
    must(munmap((char *)shared + page, sizeof *shared - page), "leave shared memory");
    start_forwarding(signal_fd);
    become_private_process("liteshield");
    drop_capabilities(0);
    restrict_kill_to_self();
    install_filter(&plan->filters[ROLE_SUPERVISOR]);

    struct report report;
    while (read(reports, &report, sizeof report) == sizeof report) {
        take_report(&report);
        atomic_fetch_add(&shared->reports.printed, 1);
    }
    events_finish();
    int status;
    must(wait4(supervisor, &status, 0, NULL), "wait for the sandbox");
    if (WIFSIGNALED(status)) {
        fail(NULL, "the supervisor was killed by signal %d", WTERMSIG(status));
    }
    _exit(WEXITSTATUS(status));
}
