#include "lib/init/init.h"

#include "lib/confine/children.h"
#include "lib/confine/fail.h"
#include "lib/service/events.h"
#include "lib/service/outcome.h"
#include "lib/service/report.h"
#include "lib/service/standard_error.h"

#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum {
    GRACE_MILLIS = 300
};

static int signal_fd;
static int child_fd;
static pid_t workload_pid;
static bool has_ended;
static int workload_status;
static int64_t grace_ends;

int *init_prepare(const struct core_setup *setup, int *list) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD); /* The launcher has blocked it. */
    child_fd = (int)must(signalfd(-1, &signals, SFD_NONBLOCK), "watch for ended children");
    signal_fd = setup->signal_fd;
    workload_pid = setup->workload_pid;
    events_create();
    events_watch_if_open(signal_fd, INIT_EVENT_SIGNAL);
    events_watch_if_open(child_fd, INIT_EVENT_CHILD);
    events_watch_if_open(plan->join.lifeline_fd, INIT_EVENT_HANG_UP);
    events_watch_if_open(setup->parent_fd, INIT_EVENT_HANG_UP);
    const int own[] = {report_fd,
                       event_set,
                       signal_fd,
                       child_fd,
                       setup->alive_fd,
                       setup->parent_fd,
                       plan->manager.core_fd,
                       plan->manager.beacon_fd,
                       plan->join.lifeline_fd};
    return standard_error_prepare_watch(setup->error_fd, mempcpy(list, own, sizeof own));
}

static int grace_millis_left(void) {
    int64_t left = grace_ends - events_now_millis();
    return left > 0 ? (int)left : 0;
}

int init_timeout(void) {
    return events_sooner(has_ended ? grace_millis_left() : -1, standard_error_watch());
}

int init_take_signal(void) {
    uint8_t forwarded;
    return read(signal_fd, &forwarded, 1) == 1 ? forwarded : -1;
}

/* A terminal signals a whole job: the workload's group, or the one that its shell has in front. */
void init_forward_signal(int forwarded, pid_t foreground_group) {
    int number = forwarded & ~FORWARD_TO_GROUP;
    bool is_for_foreground = number != SIGCONT && number != SIGHUP;
    pid_t group =
        is_for_foreground && foreground_group > INIT_PID ? foreground_group : workload_pid;
    if (!(forwarded & FORWARD_TO_GROUP) || kill(-group, number) < 0) {
        kill(workload_pid, number);
    }
}

static bool was_killed_by(int status, int number) {
    return WIFSIGNALED(status) && WTERMSIG(status) == number;
}

static void start_grace(int status) {
    /* A timeout, a violation or the user has ordered the end, and nothing may go on. */
    bool is_urgent = was_killed_by(status, SIGKILL) || was_killed_by(status, SIGSYS);
    has_ended = true;
    workload_status = status;
    outcome->awaits_leftovers = true;
    grace_ends = events_now_millis() + (is_urgent ? 0 : GRACE_MILLIS);
}

struct child_changes init_collect_children(pid_t helper) {
    struct child_changes changes = {0};
    struct signalfd_siginfo ignored;
    if (read(child_fd, &ignored, sizeof ignored) < 0) {
        return changes;
    }
    int status;
    pid_t pid;
    while ((pid = wait_for_child(-1, &status, WNOHANG | WUNTRACED | __WALL, NULL)) > 0) {
        if (WIFSTOPPED(status)) {
            if (pid == workload_pid && WSTOPSIG(status) != SIGSTOP) {
                changes.workload_is_suspended = true;
            }
        } else if (pid == workload_pid) {
            changes.workload_has_ended = true;
            start_grace(status);
        } else if (pid == helper) {
            changes.helper_has_ended = true;
            changes.helper_status = status;
        }
    }
    changes.none_is_left = pid < 0;
    return changes;
}

pid_t init_workload_pid(void) {
    return workload_pid;
}

bool init_workload_has_ended(void) {
    return has_ended;
}

bool init_grace_is_over(void) {
    return has_ended && grace_millis_left() == 0;
}

int init_workload_status(void) {
    return workload_status;
}

int init_workload_exit_code(void) {
    return WIFEXITED(workload_status) ? WEXITSTATUS(workload_status)
                                      : 128 + WTERMSIG(workload_status);
}

/*
 * The kernel would kill them too, but it counts the CPU time only of those that are waited for. A
 * process that has begun to exit keeps its own status, and so is not counted.
 */
void init_kill_leftovers(pid_t helper) {
    outcome->awaits_leftovers = false;
    kill(-1, SIGKILL);
    int status;
    for (pid_t pid; (pid = wait_for_child(-1, &status, __WALL, NULL)) > 0;) {
        if (pid != helper && was_killed_by(status, SIGKILL)) {
            outcome->killed_processes++;
        }
    }
}
