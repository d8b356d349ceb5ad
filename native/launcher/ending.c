#include "launcher/ending.h"

#include "launcher/cgroup_cleaner.h"
#include "launcher/cgroups.h"
#include "launcher/clues.h"
#include "launcher/gateway.h"
#include "launcher/hierarchies.h"
#include "launcher/limit_messages.h"
#include "launcher/losses.h"
#include "launcher/outer_init.h"
#include "launcher/programs.h"
#include "launcher/summary.h"
#include "lib/confine/fail.h"
#include "lib/reports/messages.h"
#include "lib/service/outcome.h"
#include "lib/service/shared_files.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_TIMED_OUT = 124,
    EXIT_KILLED = 128 + SIGKILL,
};

/* `liteshield run` has started a process that saves overlays from memory, for --changes. */
static bool wait_for_saver(void) {
    if (plan->saver_fd < 0) {
        return true;
    }
    if (write(plan->saver_fd, "", 1) < 0) {
        return false;
    }
    /* It sends its messages, and then one byte if they are saved. */
    char answer[2 * PATH_MAX];
    ssize_t size;
    while ((size = read(plan->saver_fd, answer, sizeof answer)) > 1) {
        print_text(answer, (size_t)size);
    }
    return size == 1 && read(plan->saver_fd, answer, 1) == 0; /* It is gone before we are. */
}

static _Noreturn void finish(struct summary summary) {
    on_failure = NULL;
    gateway_end();
    if (!wait_for_saver()) {
        print_message("error", "the changes of an overlay with a `size` are lost", NULL);
        summary.exit = EXIT_SANDBOX_FAILED;
        summary.reason = REASON_ERROR;
    }
    cgroups_remove();
    cgroup_cleaner_dismiss();
    hierarchy_restore();
    if (!summary_write(&summary)) {
        summary.exit = EXIT_SANDBOX_FAILED;
    }
    outcome->limits_met = summary.limits_met;
    outcome->reason = summary.reason;
    _exit(summary.exit);
}

static void finish_after_failure(void) {
    outer_init_kill();
    finish((struct summary){.exit = EXIT_SANDBOX_FAILED, .reason = REASON_ERROR});
}

int ending_prepare(void) {
    int fd = plan->manager.is_set ? plan->manager.control_block_fd
                                  : shared_file_create("liteshield-outcome", sizeof *outcome);
    outcome = shared_file_map(fd, sizeof *outcome);
    losses_prepare();
    summary_prepare();
    on_failure = finish_after_failure;
    return fd;
}

static uint32_t announce_limits(const struct ending *ending, const struct cgroup_usage *usage) {
    uint32_t reached = 0;
    if (usage->throttled_periods) {
        reached |= 1U << LIMIT_CPUS;
    }
    if (usage->oom_kills) {
        reached |= 1U << LIMIT_MEMORY;
        print_limit(LIMIT_MEMORY);
    }
    if (usage->refused_forks) {
        reached |= 1U << LIMIT_PIDS;
        print_limit(LIMIT_PIDS);
    }
    if (ending->timed_out) {
        reached |= 1U << LIMIT_TIMEOUT;
        print_limit(LIMIT_TIMEOUT);
    }
    return reached;
}

static void announce_killed_service(int role, int number) {
    char text[128];
    (void)snprintf(text, sizeof text, "the %s%s was killed by SIG%s",
                   plan->is_gateway ? "gateway's " : "", role_titles[role % ROLE_COUNT],
                   sigabbrev_np(number) ? sigabbrev_np(number) : "RT");
    print_message("error", text,
                  number == SIGSYS ? "it made a host call that its filter forbids" : NULL);
}

static struct summary judge(const struct ending *ending, bool ran_out_of_memory) {
    int status = WEXITSTATUS(ending->wait_status);
    if (WIFSIGNALED(ending->wait_status)) {
        outcome->killed_role = ROLE_LAUNCHER;
        outcome->killing_signal = WTERMSIG(ending->wait_status);
    }
    bool is_broken = outcome->has_failed || outcome->killing_signal;
    if (ending->timed_out) {
        return (struct summary){.exit = EXIT_TIMED_OUT, .reason = REASON_TIMEOUT};
    }
    if (ending->interruption) {
        return (struct summary){.exit = 128 + ending->interruption, .reason = REASON_EXIT};
    }
    if (outcome->has_violated) {
        return (struct summary){.exit = EXIT_VIOLATION, .reason = REASON_VIOLATION};
    }
    /* The kernel may pick a service, or a child whose parent then gives up with a code of its own.
     */
    bool may_be_from_memory = is_broken || status == EXIT_KILLED || (status > 0 && status < 128);
    if (ran_out_of_memory && may_be_from_memory) {
        return (struct summary){.exit = is_broken ? EXIT_KILLED : status, .reason = REASON_OOM};
    }
    if (outcome->killing_signal) {
        announce_killed_service((int)outcome->killed_role, (int)outcome->killing_signal);
    }
    return is_broken ? (struct summary){.exit = EXIT_SANDBOX_FAILED, .reason = REASON_ERROR}
                     : (struct summary){.exit = status, .reason = REASON_EXIT};
}

static uint64_t micros_in(struct timeval time) {
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_usec;
}

void ending_conclude(const struct ending *ending) {
    struct cgroup_usage counted = cgroups_measure();
    struct summary summary = judge(ending, counted.oom_kills > 0);
    summary.limits_met = announce_limits(ending, &counted);
    bool has_stopped_as_asked = ending->is_asked_to_stop && summary.exit == 128 + SIGTERM;
    if (summary.exit != 0 && !has_stopped_as_asked) {
        clues_print_held();
    }
    bool has_failed_by_itself = summary.reason == REASON_EXIT && summary.exit != 0 &&
                                !summary.limits_met && !ending->is_asked_to_stop;
    if (has_failed_by_itself && !plan->is_quiet) {
        clues_announce();
    }
    losses_announce((ending->is_asked_to_stop && plan->manager.is_set) ||
                    summary.reason == REASON_TIMEOUT || summary.reason == REASON_VIOLATION);
    print_report(
        &(struct report){.kind = REPORT_UNDELIVERED, .detail = outcome->unfinished_connections});
    /* Without a cgroup, the kernel knows the time of all that were waited for, and the largest one.
     */
    uint64_t waited_for = micros_in(ending->usage.ru_utime) + micros_in(ending->usage.ru_stime);
    summary.cpu_micros = counted.cpu_micros ? counted.cpu_micros : waited_for;
    summary.peak_memory =
        counted.peak_memory ? counted.peak_memory : (uint64_t)ending->usage.ru_maxrss * 1024;
    finish(summary);
}
