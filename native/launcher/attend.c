#include "launcher/attend.h"

#include "ipc/areas.h"
#include "launcher/cgroup_cleaner.h"
#include "launcher/cgroups.h"
#include "launcher/clues.h"
#include "launcher/confinement.h"
#include "launcher/ending.h"
#include "launcher/exclusive.h"
#include "launcher/losses.h"
#include "launcher/notices.h"
#include "launcher/outer_init.h"
#include "launcher/secrets.h"
#include "launcher/summary.h"
#include "lib/confine/children.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/reports/event_log.h"
#include "lib/reports/messages.h"
#include "lib/service/live.h"
#include "lib/service/outcome.h"
#include "lib/service/standard_error.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    GRACE_SECONDS = 2, /* between the steps that end a workload that has timed out */
    MAX_KEPT_DESCRIPTORS = 32,
};

static bool relays_terminal;
static int forwarding_fd;
static int terminal_fd;
static pid_t own_pid;
static volatile sig_atomic_t is_suspended;
static volatile sig_atomic_t timeout_steps;
static volatile sig_atomic_t interruption;
static volatile sig_atomic_t is_asked_to_stop;

/* Asks the workload to end, then kills it, and at last gives up on the services too. */
static void step_towards_the_end(void) {
    static const uint8_t request[] = {SIGTERM | FORWARD_TO_GROUP, SIGCONT | FORWARD_TO_GROUP};
    static const uint8_t order[] = {SIGKILL};
    static bool has_spared;
    if (timeout_steps == 0 && outcome->awaits_leftovers && !has_spared) {
        has_spared = true; /* The command has ended in time. */
        return;
    }
    int step = timeout_steps++;
    ssize_t sent = -1;
    if (step == 0) {
        sent = write(forwarding_fd, request, sizeof request);
    } else if (step == 1) {
        sent = write(forwarding_fd, order, sizeof order);
    }
    if (sent < 0) {
        outer_init_kill();
    }
}

/* Its signal is SIGCONT, so that a workload cannot outlast it by having its job suspended. */
static void start_timeout(void) {
    uint64_t millis = plan->limits[LIMIT_TIMEOUT].amount;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    struct itimerspec times = {
        .it_value = {(time_t)(millis / 1000), (long)(millis % 1000) * 1000000},
        .it_interval = {.tv_sec = GRACE_SECONDS},
    };
    timer_t timer;
    if (millis) {
        must(timer_create(CLOCK_MONOTONIC, &event, &timer), "start the timeout");
        must(timer_settime(timer, 0, &times, NULL), "start the timeout");
    }
}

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

/* With SIGTTIN blocked, the same read fails in the background instead. */
static void tell_init_if_in_foreground(void) {
    uint8_t answer = FORWARD_IN_FOREGROUND;
    if (read(terminal_fd, &answer, 0) == 0 && write(forwarding_fd, &answer, 1) < 0) {
        return; /* Init has ended. */
    }
}

static bool guest_reads_terminal(void) {
    uint64_t readers = 0;
    for (size_t word = 0; word < MAX_THREADS / 64; word++) {
        readers |= atomic_load(&report_counts->terminal_readers[word]);
    }
    return readers != 0;
}

static void forward(int number, siginfo_t *info, void *context) {
    (void)context;
    int saved_errno = errno;
    if (number == SIGCONT && info->si_code == SI_TIMER) {
        step_towards_the_end();
        errno = saved_errno;
        return;
    }
    if (number == SIGTERM && plan->is_gateway) {
        interruption = number; /* Its workload has ended, so nobody is left to answer. */
        outer_init_kill();
        errno = saved_errno;
        return;
    }
    if (number == SIGCONT && is_suspended && guest_reads_terminal()) {
        wait_for_foreground();
    }
    if (number == SIGCONT) {
        is_suspended = false;
    } else if (number == SIGTERM || number == SIGINT || number == SIGQUIT) {
        is_asked_to_stop = true;
    }
    bool whole_job = info->si_code == SI_KERNEL ||
                     (info->si_code == SI_QUEUE && plan_is_managed(plan)) || number == SIGCONT ||
                     number == SIGTSTP;
    uint8_t message = (uint8_t)(number | (whole_job ? FORWARD_TO_GROUP : 0));
    bool has_ended = write(forwarding_fd, &message, 1) < 0 && errno == EPIPE;
    if (has_ended && plan_needs_net(plan) && (number == SIGTERM || number == SIGINT)) {
        interruption = number; /* Only net is left, waiting for a slow client. */
        outer_init_kill();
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

static void take_notice(const struct report *notice) {
    if (notice->kind == REPORT_MESSAGE) {
        print_text(notice->text, strlen(notice->text));
    } else if (notice->kind == REPORT_DISCARDED) {
        losses_note_discarded(notice->mount);
    } else {
        standard_error_release();
    }
}

static void take_report(struct report *report) {
    report->cut_short |= secrets_conceal(report->text); /* Part of a path is no path to grant. */
    secrets_conceal(report->name);
    while (plan->manager.is_set && live_revision < report->revision) {
        event_log_finish(); /* under the digest that they had */
        live_apply(live_next_plan());
    }
    if (report->kind == REPORT_READS_TERMINAL && relays_terminal) {
        tell_init_if_in_foreground();
        return;
    }
    if (report->kind == REPORT_COMMAND_FAILED) {
        notices_send_new_limits((uint32_t)report->detail);
        return;
    }
    if (report->kind == REPORT_REFUSED_PORT) {
        clues_explain_port((uint16_t)report->detail);
        return;
    }
    bool is_job_control = report->kind == REPORT_READS_TERMINAL || report->kind == REPORT_SUSPENDED;
    if (is_job_control && (plan_is_managed(plan) || plan->commands.is_set)) {
        return; /* No shell would continue the launcher. */
    }
    if (report->kind == REPORT_READS_TERMINAL) {
        wait_for_foreground();
    } else if (report->kind == REPORT_SUSPENDED) {
        is_suspended = true;
        kill(own_pid, SIGSTOP);
    } else {
        event_log_record(report);
        notices_send(report);
        if (!clues_hold(report)) {
            print_report(report);
        }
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
    if (!relays_terminal) {
        sigaddset(&handled, SIGTTIN); /* with its default action */
    }
    sigprocmask(SIG_UNBLOCK, &handled, NULL);
}

static void keep_own_descriptors(int reports, int signal_fd) {
    int late_output = standard_error_take_own();
    const int own[] = {STDERR_FILENO,       late_output,
                       terminal_fd,         reports,
                       signal_fd,           plan->events_fd,
                       plan->saver_fd,      plan->commands.notices_fd,
                       summary_directory(), cgroup_cleaner_descriptor()};
    int *kept = must_allocate(MAX_KEPT_DESCRIPTORS + exclusive_descriptor_count(), sizeof *kept);
    int *end = cgroups_list_descriptors(mempcpy(kept, own, sizeof own));
    end = exclusive_list_descriptors(end);
    keep_only_descriptors(kept, (size_t)(end - kept));
}

void attend_sandbox(const struct engine_steps *engine, int reports, int signal_fd) {
    relays_terminal = engine->relays_terminal;
    terminal_fd = find_terminal();
    keep_own_descriptors(reports, signal_fd);
    if (shared) {
        size_t page = (size_t)getpagesize();
        must(munmap((char *)shared + page, areas.size - page), "leave shared memory");
    }
    clues_prepare();
    start_forwarding(signal_fd);
    start_timeout();
    confine_outsider("liteshield", outer_init_pid);

    struct report report;
    while (report_receive(reports, &report)) {
        if (report_is_notice(&report)) {
            take_notice(&report);
            continue;
        }
        take_report(&report);
        atomic_fetch_add(&report_counts->printed, 1);
    }
    event_log_finish();

    struct ending ending = {0};
    pid_t outer_init = outer_init_pid;
    /* It has closed the pipe, so it is ending, and its ID is about to be free. */
    outer_init_pid = 0;
    must(wait_for_child(outer_init, &ending.wait_status, 0, &ending.usage), "wait for the sandbox");
    ending.timed_out = timeout_steps > 0;
    ending.is_asked_to_stop = is_asked_to_stop;
    ending.interruption = WIFSIGNALED(ending.wait_status) ? interruption : 0;
    ending_conclude(&ending);
}
