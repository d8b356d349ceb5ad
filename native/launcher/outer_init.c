/* Starts the services, and ends the sandbox when the workload ends or a service does. */
#include "launcher/launcher.h"

#include "launcher/cgroups.h"
#include "launcher/host/engine.h"
#include "launcher/programs.h"
#include "lib/confine/children.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/obstacles.h"
#include "lib/confine/pinned.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/discards.h"
#include "lib/service/outcome.h"
#include "lib/service/standard_error.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static void wait_for_launcher(int go_fd) {
    /* In this order, a launcher that dies at any moment is noticed one way or the other. */
    must(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the sandbox to its launcher");
    char byte;
    if (read(go_fd, &byte, 1) != 1) {
        _exit(EXIT_SANDBOX_FAILED);
    }
}

/*
 * The outer init, core, net and the NAT service share this process's mount namespace, so emptying
 * it here empties it for all of them. Where the programs are linked dynamically, they need the
 * host's files as they load, so this first waits for each to close its end of the pipe.
 */
static void leave_host_files(const int loading[2]) {
    close(loading[1]);
    bool is_linked_dynamically = getauxval(AT_BASE) != 0;
    if (is_linked_dynamically) {
        char nothing;
        must(read(loading[0], &nothing, 1), "wait for the services");
    }
    enter_root_with(NULL, 0);
}

/* The procfs comes first: mounting one takes a view of the host's. */
static _Noreturn void start_core(const struct sandbox *sandbox, int fs_socket,
                                 const int loading[2]) {
    must(setsid(), "start the guest's session");
    if (plan_has_mount(plan, MOUNT_PROC)) {
        AUTO_CLOSE int procfs = make_procfs(NULL, MOUNT_ATTR_RDONLY);
        send_descriptor(fs_socket, procfs);
    }
    must_be_permitted(unshare(CLONE_NEWNET), "create the sandbox's network namespace");
    if (must(fork(), "start the workload") == 0) {
        leave_host_files(loading);
        drop_capabilities(0);
        workload_start(sandbox, fs_socket);
    }
    programs_execute(sandbox, (struct handover){.role = ROLE_CORE, .core = sandbox->core});
}

static pid_t start_network_service(const struct sandbox *sandbox, enum process_role role,
                                   unsigned long namespaces) {
    pid_t pid = fork_into_namespaces(namespaces);
    if (pid == 0) {
        standard_error_leave();
        programs_execute(sandbox, (struct handover){.role = role, .net = sandbox->net});
    }
    return pid;
}

static void start_services(struct sandbox *sandbox, int discards_fd, pid_t pids[ROLE_COUNT]) {
    struct fs_setup fs = {.discards_fd = discards_fd};
    plugins_start(fs.plugins);
    int sockets[2];
    must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), "create a socket pair");
    int offers[2] = {-1, -1};
    if (plan_has_host_sockets(plan)) {
        must(pipe2(offers, O_NONBLOCK), "create a pipe");
    }
    sandbox->net.offers_fd = offers[0];
    fs.offers_fd = offers[1];
    fs.socket = sockets[0];
    pids[ROLE_FS] = fork_into_namespaces(CLONE_NEWNS);
    if (pids[ROLE_FS] == 0) {
        programs_execute(sandbox, (struct handover){.role = ROLE_FS, .fs = fs});
    }
    close(sockets[0]);

    int alive[2];
    int loading[2];
    must(pipe(alive), "create a pipe");
    must(pipe(loading), "create a pipe");
    sandbox->net.alive_fd = alive[0];
    sandbox->core.alive_fd = alive[1];
    if (plan_needs_net(plan)) {
        pids[ROLE_NET] = start_network_service(sandbox, ROLE_NET,
                                               plan_dials_unix_sockets(plan) ? CLONE_NEWNS : 0);
    }
    if (plan_needs_nat(plan)) {
        pids[ROLE_NAT] = start_network_service(sandbox, ROLE_NAT, 0);
    }
    pids[ROLE_CORE] = fork_into_namespaces(CLONE_NEWPID);
    if (pids[ROLE_CORE] == 0) {
        start_core(sandbox, sockets[1], loading);
    }
    close(loading[1]);
}

static _Noreturn void end_with_service(int role, int status) {
    if (WIFSIGNALED(status)) {
        outcome->killed_role = (uint32_t)role;
        outcome->killing_signal = WTERMSIG(status);
    }
    outcome->has_failed = true; /* A service that exits has said why. */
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

/* Fs is killed once the workload has ended. The others see that, deliver what they hold, and end.
 */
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
        int role = role_of(
            pids, (pid_t)must(wait_for_child(-1, &status, 0, NULL), "wait for the services"));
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
            end_with_service(role < ROLE_COUNT ? role : ROLE_LAUNCHER,
                             status); /* or a plugin's parent */
        }
    }
    discards_report();
    _exit(workload_status);
}

void outer_init_confine(const char *name) {
    if (shared) {
        size_t page = (size_t)getpagesize(); /* It says which overlays hold changes. */
        must(munmap((char *)shared + page, sizeof *shared - page), "leave shared memory");
    }
    become_private_process(name);
    drop_capabilities(0);
    if (cgroups_exist() || plan->report_path) {
        pins_enforce(); /* It shares the launcher's filter, and has closed what those calls name. */
    }
    install_filter(&plan->filters[ROLE_LAUNCHER]);
}

void outer_init_main(struct sandbox *sandbox) {
    wait_for_launcher(sandbox->go_fd);
    cgroups_enter(CGROUP_SERVICES);
    must(setsid(), "leave the caller's session");
    must(chdir("/"), "leave the working directory");
    make_mounts_private();
    must_be_permitted(sethostname(plan->hostname, strlen(plan->hostname)), "set the host name");

    int discards_fd = discards_prepare();
    pid_t pids[ROLE_COUNT] = {0};
    if (plan->engine == ENGINE_HOST) {
        host_start(sandbox, pids);
    } else {
        start_services(sandbox, discards_fd, pids);
    }
    secrets_forget();

    /* The launcher waits for the report pipe to close, so this keeps it open to the end. */
    int *kept = must_allocate(1 + plan->mount_count, sizeof *kept);
    kept[0] = report_fd;
    keep_only_descriptors(kept, (size_t)(discards_list_descriptors(kept + 1) - kept));
    outer_init_confine("liteshield-init");
    watch_services(pids);
}
