/*
 * The launcher turns a plan into processes:
 *
 *   launcher            stays outside, forwards signals, prints reports and cleans up
 *   |- cleaner          only with cgroups, which it removes if the launcher is killed
 *   `- outer init       init of the outer PID namespace: when it ends, everything does
 *      |- parent        one for each plugin, which is its child
 *      |- fs            in a mount namespace that holds the policy's sources
 *      |- net           only with a published port, a way out or a peer socket
 *      |- NAT service   only under `mode: stack` without a tap
 *      `- core          init of the guest's PID namespace
 *         |- workload   the runtime, which loads the program
 *         `- housekeeper     the runtime too: timers, and tidying up after the dead
 *
 * The cgroup cleaner, the outer init and the plugin's parents are forks of it. The services execute
 * programs of their own.
 */
#pragma once

#include "lib/reports/reports.h"
#include "lib/service/handover.h"

#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <sys/types.h>

/* Everything that the launcher opens for the sandbox. Each process keeps only its own part. */
struct sandbox {
    char **command;
    sigset_t caller_mask;
    struct boot *boot; /* in shared memory, if there is a runtime */
    struct sandbox_files files;
    int program_fds[ROLE_COUNT]; /* of the services that the plan has */
    int runtime_fd;
    int device_fd; /* /dev/kvm for that engine, and otherwise /dev/urandom */
    int go_fd;     /* the outer init reads one byte from it once its user is mapped */
    struct core_setup core;
    struct net_setup net;
};

/* Gives closed standard streams a placeholder, and notes what the caller's process is like. */
void boot_capture_streams(struct boot_stream streams[STREAM_COUNT]);
void boot_describe_host(struct boot *boot);
/* The plan's variables, and the TERM of a terminal that the workload is given, if they lack one. */
char **boot_environment(void);

/* Fills in the plan's identities. Fails the sandbox if the host lacks a name. */
void users_resolve(struct plan *source);
/* By name, or without one by ID. NULL if there is none. A result lasts until the next call. */
const struct passwd *host_find_user(const char *name, uid_t uid);
const struct group *host_find_group(gid_t gid);

/* The contents of the generated /etc/passwd and /etc/group. */
void accounts_write_passwd(FILE *view, const struct plan *source);
void accounts_write_group(FILE *view, const struct plan *source);

/* Turns each generated mount into a view with its content. */
void views_generate(struct plan *source);

/* For the engines that have a runtime. */
void network_open(struct net_setup *net);

/* Attaches to the plan's tap, and returns the descriptor. */
int tap_open(uint16_t *mtu);

/* Adds a view for each secret, and its variable if it has one. */
void secrets_read(struct plan *source);

/* Gives the runtime what to mask. The guest can read each value anyway. */
void secrets_tell_trace(struct boot_trace *trace);

/* The launcher and its forks have no use for the caller's secrets. */
void forget_environment(void);

/* For a fork that has no use for the values. */
void secrets_forget(void);

/* Replaces each value in the text with asterisks, and says whether there was any. */
bool secrets_conceal(char *text);

/* Whether --host-user names someone other than the caller. */
bool host_user_is_another(void);

/* Both do nothing without --host-user. The second is for the launcher, whose files are root's. */
void host_user_become(void);
void host_user_write_as_caller(void);

/* For `engine: kvm`. The second is for the workload's process, once its descriptors are pinned. */
int virtual_machine_open_device(void);
void virtual_machine_prepare_process(void);

_Noreturn void restrict_main(int argc, char **argv);

/* For the outer init. It stores what fs needs to reach each plugin. */
void plugins_start(struct plugin_files files[MAX_PLUGINS]);

/* Gives the calling process the outer init's confinement. */
void outer_init_confine(const char *name);

_Noreturn void outer_init_main(struct sandbox *sandbox);

/* Opens /dev/urandom, once it gives what getrandom would. */
int workload_open_random_device(void);

/* Confines the calling process as a guest and executes the runtime. */
_Noreturn void workload_start(const struct sandbox *sandbox, int fs_socket);

/* The launcher's confinement, which the cgroup cleaner shares. It may signal only itself and
 * `child`. */
void confine_outsider(const char *name, pid_t child);

/* The launcher keeps the descriptor open, and dismisses the cgroup cleaner once the cgroups are
 * gone. */
void cgroup_cleaner_start(void);
int cgroup_cleaner_descriptor(void);
void cgroup_cleaner_dismiss(void);

/* Forwards signals and prints reports until the sandbox ends, and then exits as it did. */
_Noreturn void attend_sandbox(int reports, int signal_fd);

/* The outer init, until the launcher has waited for it. Killing it ends the whole sandbox. */
extern volatile pid_t outer_init_pid;
void outer_init_kill(void);

/* Once the sandbox has ended: waits until overlays in memory are saved, and says if they are. */
bool saver_finish(void);
