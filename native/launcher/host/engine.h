/*
 * The host engine: the workload's syscalls go to the kernel, and no runtime is involved.
 *
 *   outer init        init of the outer PID namespace, as in the userspace engine
 *   |- broker         names what the workload's filter refuses, and serves the outside network
 *   `- core           init of the guest's PID namespace: builds its files, forwards signals
 *      `- workload    under Landlock, its capability ceiling and its filter
 */
#pragma once

#include "launcher/launcher.h"

struct host_setup {
    const struct sandbox *sandbox;
    int socket;   /* between core and the broker */
    int alive_fd; /* core holds a pipe open, and the broker sees it close */
};

/* In the launcher, before it forks: fails the sandbox if this host or caller cannot run it. */
void host_prepare(const struct boot *boot);

/* In the outer init: starts the broker and core, and stores their IDs by role. */
void host_start(const struct sandbox *sandbox, pid_t pids[ROLE_COUNT]);

_Noreturn void init_main(const struct host_setup *setup);
