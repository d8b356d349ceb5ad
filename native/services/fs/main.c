#include "services/fs/fs.h"

#include "confine/descriptors.h"
#include "confine/fail.h"
#include "confine/privileges.h"
#include "services/bells.h"
#include "services/fs/ext2/volumes.h"
#include "services/fs/revisions.h"
#include "services/service.h"

#include <linux/capability.h>
#include <sched.h>
#include <unistd.h>

uid_t own_uid;
gid_t own_gid;

/* Root's programs expect to reach every file in their mounts. These count only inside them. */
static uint64_t kept_capabilities(void) {
    uint64_t reach = 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER;
    if (own_uid == 0) {
        return reach | 1U << CAP_CHOWN;
    }
    return permissions_are_emulated() ? reach : 0; /* over the caller's own files alone */
}

void fs_main(const struct fs_setup *setup) {
    const int kept[] = {STDERR_FILENO,    report_fd,           setup->socket,
                        setup->offers_fd, plan->manager.fs_fd, plan->join.namespace_fd,
                        plan->keeper_fd};
    keep_only_bells_and(kept, sizeof kept / sizeof *kept);
    socket_offers_fd = setup->offers_fd;
    own_uid = geteuid();
    own_gid = getegid();
    cpu_set_t cpus;
    must(sched_getaffinity(0, sizeof cpus, &cpus), "list the CPUs");

    int own_namespace = plan->manager.is_set ? (int)must(open("/proc/self/ns/mnt", O_RDONLY),
                                                         "open the mount namespace")
                                             : -1;
    int procfs = plan_has_mount(plan, MOUNT_PROC) ? receive_descriptor(setup->socket) : -1;
    tree_build(procfs);
    close_if_open(&procfs);
    close_if_open(&plan->keeper_fd);
    become_private_process("liteshield-fs");
    drop_capabilities(kept_capabilities() &
                      (plan->container.is_set ? plan->container.file_capabilities : UINT64_MAX));
    volumes_prepare();
    workers_start();
    watches_start();
    int listener = receive_descriptor(setup->socket);
    close(setup->socket);
    if (plan->manager.is_set) {
        revisions_start(own_namespace);
        close(own_namespace);
    }
    install_filter(&plan->filters[ROLE_FS]);
    revisions_hold();
    volumes_load();
    tree_settle_volumes();
    revisions_release();
    doorbell_serve(listener, CPU_COUNT(&cpus) > 1);
}
