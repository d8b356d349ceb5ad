/*
 * The host engine: the workload's syscalls go to the kernel, and no runtime is involved.
 *
 *   outer init
 *   |- broker       names what the workload's filter refuses, and serves the outside network
 *   `- init         of the guest's PID namespace: builds its files, forwards signals
 *      `- workload  under Landlock, its capability ceiling and its filter
 */
#include "launcher/boot.h"
#include "launcher/cgroups.h"
#include "launcher/programs.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/confine/obstacles.h"
#include "lib/network/listeners.h"
#include "lib/service/report.h"
#include "lib/service/shared_files.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAP_LINE_SIZE = sizeof "4294967295 4294967295 1\n"
};

static struct host_init_setup setup;

static uint32_t id_at(uint32_t index, bool group) {
    return group ? plan->identities.list[index].gid : plan->identities.list[index].uid;
}

/* The kernel then refuses every other ID, whatever the workload's capabilities. */
static void map_listed(pid_t outer_init, const char *file, bool group) {
    char map[(MAX_IDENTITIES + 1) * MAP_LINE_SIZE];
    uint32_t own = group ? getegid() : geteuid();
    char *end = map + sprintf(map, "%u %u 1\n", own, own);
    struct identities earlier = plan->identities;
    for (earlier.count = 0; earlier.count < plan->identities.count; earlier.count++) {
        uint32_t id = id_at(earlier.count, group);
        if (id != own && !identities_have(&earlier, group, id)) {
            end += sprintf(end, "%u %u 1\n", id, id);
        }
    }
    must_be_permitted(write_process_file(outer_init, file, map) ? 0 : -1,
                      "map the users into the sandbox");
}

static void map_caller(pid_t outer_init, const char *file, bool group) {
    char map[MAP_LINE_SIZE];
    uint32_t own = group ? getegid() : geteuid();
    (void)sprintf(map, "%u %u 1\n", plan->identities.count ? id_at(0, group) : own, own);
    must_be_permitted(write_process_file(outer_init, file, map) ? 0 : -1,
                      "map the user into the sandbox");
}

static bool map_users(pid_t outer_init) {
    if (!setup.is_mapped_by_root) {
        must_be_permitted(write_process_file(outer_init, "setgroups", "deny") ? 0 : -1,
                          "map the user");
        map_caller(outer_init, "uid_map", false);
        map_caller(outer_init, "gid_map", true);
    } else if (plan->identities.count > 1) {
        map_listed(outer_init, "uid_map", false);
        map_listed(outer_init, "gid_map", true);
    } else {
        bool is_mapped = map_all_ids(outer_init, "uid_map") && map_all_ids(outer_init, "gid_map");
        must_be_permitted(is_mapped ? 0 : -1, "map the users into the sandbox");
    }
    return true;
}

static bool is_same_terminal(const struct boot_stream *streams, int fd) {
    return streams[fd].terminal && same_file(file_identity_of(&streams[fd].status),
                                             file_identity_of(&streams[STDIN_FILENO].status));
}

/* Only the launcher is in the caller's session, so it decides whether init will relay. */
static struct terminal_setup open_terminal(const struct boot_stream *streams) {
    const struct plan_mount *dev = plan_mount_at(plan, "/dev");
    bool has_dev = dev && dev->type == MOUNT_DEV;
    if (!has_dev || !is_same_terminal(streams, STDIN_FILENO) ||
        !is_same_terminal(streams, STDOUT_FILENO)) {
        return (struct terminal_setup){.fd = -1};
    }
    /* A terminal that is not the launcher's own has no background, as under `compose exec`. */
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    const int flags = O_RDWR | O_NONBLOCK | O_NOCTTY;
    struct terminal_setup terminal = {
        .fd = open("/proc/self/fd/0", flags),
        .starts_in_background = foreground >= 0 && foreground != getpgrp(),
    };
    if (terminal.fd < 0 && foreground >= 0) {
        terminal.fd = open("/dev/tty", flags); /* After su, it is another user's. */
    }
    for (int fd = 0; fd < STREAM_COUNT && terminal.fd >= 0; fd++) {
        terminal.is_relayed[fd] = is_same_terminal(streams, fd);
    }
    if (terminal.is_relayed[STDERR_FILENO]) {
        message_line_end = "\r\n";
    }
    return terminal;
}

static struct caller_state describe_caller(const struct sandbox *sandbox, const struct boot *boot) {
    struct caller_state caller = {
        .signal_mask = sandbox->caller_mask,
        .ignores_children = boot->ignored_signals >> (SIGCHLD - 1) & 1,
        .umask = boot->umask,
        .open_files = boot->limits[RLIMIT_NOFILE],
    };
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        caller.has_stream[fd] = boot->streams[fd].open;
    }
    return caller;
}

/* liteshield/compiler/programs.py makes the same choice, for a bundle. */
static void open_programs(struct sandbox *sandbox) {
    programs_open(sandbox, ROLE_BROKER, "programs/host-broker");
    programs_open(sandbox, ROLE_CORE, "programs/host-init");
}

static void prepare(struct sandbox *sandbox) {
    sandbox->files.memory_fd = shared_file_create("liteshield", sizeof *report_counts);
    report_counts = shared_file_map(sandbox->files.memory_fd, sizeof *report_counts);
    struct boot *boot = must_allocate(1, sizeof *boot);
    boot_describe_host(boot);
    setup = (struct host_init_setup){
        .is_mapped_by_root = geteuid() == 0,
        .cgroups = *cgroups_entry(CGROUP_GUEST),
        .terminal = open_terminal(boot->streams),
        .caller = describe_caller(sandbox, boot),
    };
    if (!setup.is_mapped_by_root && plan->identities.count > 1) {
        fail("start it as root without --host-user, or use the userspace engine",
             "in the host engine `users` are the host's own, which only root can become (%s)",
             plan->users[1].origin);
    }
    listeners_open(&sandbox->net);
}

static void start(struct sandbox *sandbox, int discards_fd, pid_t pids[ROLE_COUNT]) {
    int sockets[2];
    int alive[2];
    must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), "create a socket pair");
    must(pipe(alive), "create a pipe");
    /* Before init, which takes the host's files away from the outer init's mount namespace. */
    struct handover broker = {
        .role = ROLE_BROKER, .broker = {sockets[0], alive[0]}, .net = sandbox->net};
    pids[ROLE_BROKER] = programs_start(sandbox, broker, true);
    close(sockets[0]);

    setup.socket = sockets[1];
    setup.discards_fd = discards_fd;
    sandbox->core.alive_fd = alive[1];
    sandbox->core.workload_pid = FIRST_CHILD_PID;
    struct handover init = {.role = ROLE_CORE,
                            .core = sandbox->core,
                            .host_init = setup,
                            .command = sandbox->command,
                            .environment = boot_environment()};
    must_be_permitted(unshare(CLONE_NEWPID), "create the sandbox's namespaces"); /* for the child */
    pids[ROLE_CORE] = programs_start(sandbox, init, false);
}

const struct engine_steps host_engine = {
    .open_programs = open_programs,
    .prepare = prepare,
    .map_users = map_users,
    .start = start,
    .relays_terminal = true,
};
