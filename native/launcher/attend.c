/* What the launcher does while the sandbox runs. */
#include "launcher/launcher.h"

#include "confine/descriptors.h"
#include "confine/fail.h"
#include "confine/privileges.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int forwarding_fd;
static pid_t own_pid;

static void send_to_core(int message) {
    uint8_t byte = (uint8_t)message;
    if (write(forwarding_fd, &byte, 1) < 0) {
        return; /* The sandbox is ending. */
    }
}

static void forward(int number, siginfo_t *info, void *context) {
    (void)context;
    int saved_errno = errno;
    if (number == SIGTSTP) {
        send_to_core(SIGTSTP | FORWARD_TO_GROUP);
        kill(own_pid, SIGSTOP);
    } else {
        bool whole_job = info->si_code == SI_KERNEL || number == SIGCONT;
        send_to_core(number | (whole_job ? FORWARD_TO_GROUP : 0));
    }
    errno = saved_errno;
}

static void start_forwarding(int signal_fd) {
    static const int forwarded[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT,  SIGUSR1, SIGUSR2,
                                    SIGALRM, SIGTERM, SIGCONT, SIGWINCH, SIGTSTP, SIGPWR};
    forwarding_fd = signal_fd;
    own_pid = getpid();
    struct sigaction action = {.sa_sigaction = forward, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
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
    sigprocmask(SIG_UNBLOCK, &handled, NULL);
}

void attend_sandbox(pid_t supervisor, int reports, int signal_fd) {
    const int kept[] = {STDERR_FILENO, reports, signal_fd, plan->events_fd};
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
        report.name[sizeof report.name - 1] = '\0';
        report.text[sizeof report.text - 1] = '\0';
        events_record(&report);
        print_report(&report);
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
