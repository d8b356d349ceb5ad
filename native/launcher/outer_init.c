#include "launcher/outer_init.h"

#include "launcher/cgroups.h"
#include "launcher/confinement.h"
#include "launcher/gateway_watcher.h"
#include "launcher/isolation.h"
#include "launcher/secrets.h"
#include "lib/confine/children.h"
#include "lib/confine/descendants.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/mounts/discards.h"
#include "lib/service/outcome.h"

#include <sys/wait.h>
#include <unistd.h>

volatile pid_t outer_init_pid;

static pid_t own_pid;

void outer_init_kill(void) {
    if (outer_init_pid > 0) {
        kill(outer_init_pid, layers.has_namespaces ? SIGKILL : SIGNAL_TO_END);
    }
}

static void end_as_if_killed(int signal_number) {
    (void)signal_number;
    descendants_kill();
    kill(own_pid, SIGKILL);
}

/* It comes after the engine's processes have started, so that none inherits the handler. */
static void expect_signal_to_end(void) {
    own_pid = getpid();
    struct sigaction action = {.sa_handler = end_as_if_killed};
    must(sigaction(SIGNAL_TO_END, &action, NULL), "handle a signal");
    sigaddset(&action.sa_mask, SIGNAL_TO_END);
    sigprocmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}

static _Noreturn void end_with_service(int role, int status) {
    if (WIFSIGNALED(status)) {
        outcome->killed_role = (uint32_t)role;
        outcome->killing_signal = WTERMSIG(status);
    }
    outcome->has_failed = true; /* A service that exits has said why. */
    descendants_kill();
    _exit(EXIT_SANDBOX_FAILED);
}

static int role_of(const pid_t pids[ROLE_COUNT], pid_t pid) {
    int role = 0;
    while (role < ROLE_COUNT && pids[role] != pid) {
        role++;
    }
    return role;
}

/* Such a service only follows another process, whose end is still to be collected. */
static bool has_lost_peer(int status) {
    return outcome->has_lost_peer && WIFEXITED(status) &&
           WEXITSTATUS(status) == EXIT_SANDBOX_FAILED;
}

/* Fs is killed once the workload has ended. The others deliver what they hold, and end. */
static _Noreturn void watch_services(const pid_t pids[ROLE_COUNT]) {
    int running = 0;
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (pids[role] != 0) {
            running++;
        }
    }
    int workload_status = -1;
    bool lets_fs_finish = plan_lets_fs_finish(plan);
    bool has_killed_fs = false;
    while (running > 0) { /* Only those that are waited for count in the CPU time. */
        int status;
        pid_t ended = (pid_t)must(wait_for_child(-1, &status, 0, NULL), "wait for the services");
        if (ended == outcome->file_finder_pid) {
            end_with_service(ROLE_FS, status);
        }
        int role = role_of(pids, ended);
        if (role < ROLE_COUNT) {
            running--;
        }
        if (role == ROLE_CORE && WIFEXITED(status)) {
            workload_status = WEXITSTATUS(status);
            if (pids[ROLE_FS] && !has_lost_peer(status)) {
                kill(pids[ROLE_FS], lets_fs_finish ? SIGTERM : SIGKILL);
                has_killed_fs = !lets_fs_finish;
            }
        } else if (has_lost_peer(status)) {
            continue;
        } else if (role == ROLE_FS && !lets_fs_finish) {
            if (!has_killed_fs) { /* It never ends of its own accord. */
                end_with_service(ROLE_FS, status);
            }
        } else if (status != 0) {
            /* A process without a role is a plugin's parent or the gateway's watcher. */
            end_with_service(role < ROLE_COUNT ? role : ROLE_LAUNCHER, status);
        }
    }
    discards_report();
    descendants_kill();
    _exit(workload_status);
}

void outer_init_main(struct sandbox *sandbox) {
    cgroup_enter(cgroups_entry(CGROUP_SERVICES));
    must(setsid(), "leave the caller's session");
    must(chdir("/"), "leave the working directory");

    gateway_watcher_start();
    pid_t pids[ROLE_COUNT] = {0};
    sandbox->engine->start(sandbox, discards_prepare(), pids);
    descendants_kill_on_failure();
    secrets_forget();

    /* The launcher waits for the report pipe to close, so this keeps it open to the end. */
    int *kept = must_allocate(2 + plan->mount_count, sizeof *kept);
    kept[0] = report_fd;
    kept[1] = sandbox->beacon_fd;
    keep_only_descriptors(kept, (size_t)(discards_list_descriptors(kept + 2) - kept));
    if (!layers.has_namespaces) {
        expect_signal_to_end();
    }
    confine_insider("liteshield-init");
    watch_services(pids);
}
