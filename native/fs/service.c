#include "lib/service/service.h"
#include "fs/capabilities.h"
#include "fs/doorbell.h"
#include "fs/file_access.h"
#include "fs/file_finder.h"
#include "fs/freshness.h"
#include "fs/handles.h"
#include "fs/machine.h"
#include "fs/owners.h"
#include "fs/pid_files.h"
#include "fs/plugins.h"
#include "fs/revisions.h"
#include "fs/special_files.h"
#include "fs/streams.h"
#include "fs/sys.h"
#include "fs/threads.h"
#include "fs/tree.h"
#include "fs/turns.h"
#include "fs/volumes.h"
#include "fs/watches.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/discards.h"
#include "lib/service/bells.h"
#include "lib/service/tuning.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

static int end_signals = -1;

/* The outer init sends SIGTERM when no guest process is left. */
static _Noreturn void finish_at_the_end(void) {
    struct signalfd_siginfo information;
    must(read(end_signals, &information, sizeof information), "wait for the sandbox's end");
    streams_close(UINT32_MAX);
    bool is_whole = plugins_finish(); /* first, since its threads may still use a volume */
    _exit(volumes_close() && is_whole ? 0 : EXIT_SANDBOX_FAILED);
}

static void expect_the_end(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM); /* Every signal has been blocked since the launcher began. */
    end_signals = (int)must(signalfd(-1, &signals, 0), "create a signalfd");
    threads_start(finish_at_the_end);
}

static void keep_own_descriptors(const struct fs_setup *setup) {
    const int own[] = {report_fd,
                       setup->socket,
                       setup->offers_fd,
                       plan->manager.fs_fd,
                       plan->join.namespace_fd,
                       plan->saver_fd,
                       setup->memory.usage_fd,
                       setup->memory.statistics_fd};
    int *kept = must_allocate(sizeof own / sizeof *own + MAX_CALLER_STREAMS + plan->mount_count +
                                  plan->join.placement_count,
                              sizeof *kept);
    int *end = discards_list_descriptors(mempcpy(kept, own, sizeof own));
    end = plan_list_streams(plan, end);
    for (size_t i = 0; i < plan->join.placement_count; i++) {
        if (plan->join.placements[i].has_root_fd) {
            *end++ = plan->join.placements[i].root_fd;
        }
    }
    keep_only_bells_and(kept, (size_t)(end - kept));
}

/* The two overlap, unless the tree takes a volume's checker or a change of namespace, which threads
 * rule out. */
static void build_tree_and_start_threads(int procfs) {
    bool can_overlap = !plan->join.is_set && !plan_has_mount(plan, MOUNT_EXT2);
    if (can_overlap) {
        threads_start_serving(doorbell_assist);
    }
    tree_build(procfs);
    if (!can_overlap) {
        threads_start_serving(doorbell_assist);
    }
}

static int open_procfs(const struct fs_setup *setup) {
    if (!plan_has_mount(plan, MOUNT_PROC)) {
        return -1;
    }
    if (layers.has_namespaces) {
        return receive_descriptor(setup->socket);
    }
    return (int)must(open("/proc", O_PATH | O_DIRECTORY), "open /proc");
}

void fs_main(const struct fs_setup *setup) {
    pid_files_prepare();
    finder_prepare(setup->runtime);
    keep_own_descriptors(setup);
    streams_prepare();
    socket_offers_fd = setup->offers_fd;
    own_uid = geteuid();
    own_gid = getegid();
    cpu_set_t cpus;
    must(sched_getaffinity(0, sizeof cpus, &cpus), "list the CPUs");
    machine_prepare(setup->memory);
    sys_prepare();
    tuning_pin(TUNED_FS);
    cpu_set_t own_cpus;
    must(sched_getaffinity(0, sizeof own_cpus, &own_cpus), "list the CPUs");
    CPU_OR(&cpus, &cpus, &own_cpus); /* The workload's and ours. */

    int own_namespace = plan->manager.is_set ? (int)must(open("/proc/self/ns/mnt", O_RDONLY),
                                                         "open the mount namespace")
                                             : -1;
    int procfs = open_procfs(setup);
    handles_prepare();
    freshness_prepare();
    lock_take();
    build_tree_and_start_threads(procfs);
    discards_begin();
    close_if_open(&plan->saver_fd);
    become_private_process("liteshield-fs");
    capabilities_drop();
    file_access_restrict();
    volumes_prepare();
    plugins_prepare();
    if (plan_lets_fs_finish(plan)) {
        expect_the_end();
    }
    watches_start();
    int listener = receive_descriptor(setup->socket);
    close(setup->socket);
    if (plan->manager.is_set) {
        revisions_start(own_namespace);
        close(own_namespace);
    }
    threads_await_start();
    install_filter(&plan->filters[ROLE_FS]);
    volumes_load();
    plugins_load();
    tree_settle();
    plugins_release();
    turns_open();
    lock_release();
    doorbell_serve(listener, CPU_COUNT(&cpus) > 1);
}
