/*
 * The launcher turns a plan into processes:
 *
 *   launcher          stays outside, forwards signals, prints reports and cleans up
 *   |- cgroup cleaner only with cgroups, which it removes if the launcher is killed
 *   `- outer init     when it ends, everything does: see isolation.c
 *      `- ...         the engine's processes: see runtime_engine.c and host_engine.c
 *
 * The cgroup cleaner, the outer init and the plugins' parents are forks of the launcher. The
 * services execute programs of their own.
 */
#pragma once

#include "lib/service/handover.h"

/* Everything that the launcher opens for the sandbox. Each process keeps only its own part. */
struct sandbox {
    const struct engine_steps *engine;
    char **command;
    struct rlimit workload_addresses; /* the caller's limit, with room for shared memory */
    sigset_t caller_mask;
    pid_t launcher_pid;
    int own_directory;
    struct sandbox_files files;
    int program_fds[ROLE_COUNT]; /* of the services that the plan has */
    int runtime_fd;
    int beacon_fd; /* the outer init's end of core's `parent_fd`, or -1 */
    int device_fd; /* /dev/kvm for that engine, and otherwise /dev/urandom */
    struct core_setup core;
    struct net_setup net;
};

/* The steps in which the engines differ, in their order. Each fails the sandbox on error. */
struct engine_steps {
    /* In the launcher, before and after it becomes the host user. */
    void (*open_programs)(struct sandbox *sandbox);
    void (*prepare)(struct sandbox *sandbox);
    /* Gives the outer init's user namespace its users and groups, or returns false. */
    bool (*map_users)(pid_t outer_init);
    /* In the outer init: starts the processes, and stores their IDs by role. */
    void (*start)(struct sandbox *sandbox, int discards_fd, pid_t pids[ROLE_COUNT]);
    /* Whether the guest has a terminal of its own, or else reads the caller's. */
    bool relays_terminal;
};

extern const struct engine_steps runtime_engine; /* for `userspace` and `kvm` */
extern const struct engine_steps host_engine;
