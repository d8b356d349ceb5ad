#include "host/init/landlock.h"

#include "host/mount_table.h"
#include "host/switch/switch.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/landlock.h"
#include "lib/confine/layers.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/resolve.h"
#include "lib/service/service.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

enum {
    ACCESS_READ_ALL = ACCESS_READ | ACCESS_EXECUTE
};

/* A socket in an overlay or an image leads nowhere. */
static bool must_withhold_sockets(const struct plan_mount *mount) {
    return mount->type == MOUNT_HOST && !mount->sockets && !mount->socketless;
}

static const struct plan_mount *first_to_withhold_sockets(const char *beneath) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct plan_mount *mount = &plan->mounts[i];
        if (must_withhold_sockets(mount) && mount_location(mount) &&
            path_is_within(mount_location(mount), beneath)) {
            return mount;
        }
    }
    return NULL;
}

void landlock_prepare(void) {
    if (layers.landlock_abi < ABI_NEEDED) {
        fail("add landlock to the kernel's lsm= parameter, or use the userspace engine",
             "the host engine needs Landlock, which this kernel lacks or has turned off");
    }
    if (layers.landlock_abi < ABI_WITH_TCP && plan_switches_sockets(plan)) {
        fail("set network.mode to proxy, or use Linux 6.7 or later",
             "in the host engine, network mode switch needs Landlock's rules for TCP (%s)",
             plan->network_origin);
    }
}

static uint64_t access_to(const struct plan_mount *mount) {
    uint64_t access = mount->writable ? ACCESS_FILES : ACCESS_READ_ALL;
    if (mount->type == MOUNT_DEV) {
        access |= ACCESS_WRITE_FILE;
    }
    /* To a joined sandbox, its workload's sockets are outside. A rule covers inner mounts too. */
    bool shares_sockets = plan->join.is_set && mount->writable && mount->type != MOUNT_HOST;
    const struct plan_mount *inner = first_to_withhold_sockets(mount_location(mount));
    if (mount->sockets && inner) {
        fail("set sockets: true on both, or mount one elsewhere",
             "the host engine cannot keep the sockets in %s out, inside %s with sockets (%s)",
             inner->path, mount->path, inner->origin);
    }
    if ((mount->sockets || shares_sockets) && !inner) {
        access |= ACCESS_UNIX_SOCKETS;
    }
    return access;
}

static void grant_path(struct ruleset ruleset, const char *path, uint64_t access) {
    AUTO_CLOSE int fd = open_without_links(path, O_PATH);
    if (fd >= 0) { /* or else it is a link, or a later mount has covered it */
        landlock_grant(ruleset, fd, access);
    }
}

/* Message queues are files too, in a file system of the sandbox's IPC namespace. */
static void grant_message_queues(struct ruleset ruleset) {
    AUTO_CLOSE int context = fsopen("mqueue", FSOPEN_CLOEXEC);
    if (context >= 0) { /* or else this kernel has none */
        must(fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0), "find the message queues");
        AUTO_CLOSE int root = fsmount(context, FSMOUNT_CLOEXEC, 0);
        landlock_grant(ruleset, (int)must(root, "find the message queues"), ACCESS_FILES);
    }
}

/* An older Landlock cannot tell the host's sockets from the workload's own, so it gets neither. */
static void withhold_sockets_without_landlock(void) {
    const struct plan_mount *mount = first_to_withhold_sockets("/");
    if (mount && layers.landlock_abi < ABI_WITH_UNIX_SOCKETS) {
        char text[2 * PATH_MAX];
        (void)snprintf(text, sizeof text,
                       "the workload gets no named Unix sockets, because this kernel cannot keep "
                       "it from the host's in %s (%s)",
                       mount->path, mount->origin);
        if (!plan->join.is_set && !plan->is_quiet) {
            print_message("note", text, "set sockets: true on host mounts that hold none");
        }
        forbid_named_unix_sockets();
    }
}

void landlock_confine(void) {
    /* Where it is handed the host's sockets, only the broker binds and connects TCP for it. */
    struct ruleset ruleset = landlock_create(
        (struct landlock_limits){.files = ACCESS_FILES | ACCESS_UNIX_SOCKETS,
                                 .network = plan_switches_sockets(plan) ? ACCESS_TCP : 0});
    grant_path(ruleset, "/", ACCESS_READ_ALL);
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct plan_mount *mount = &plan->mounts[i];
        if (mount_location(mount) && mount->type != MOUNT_HIDDEN && mount->type != MOUNT_VIEW) {
            grant_path(ruleset, mount_location(mount), access_to(mount));
        }
    }
    for (int stream = 0; stream < plan_stream_count(plan); stream++) {
        int fd = plan_stream_descriptor(plan, stream);
        landlock_grant_stream(ruleset, fd); /* so that /dev/stdout opens */
    }
    grant_message_queues(ruleset);
    landlock_enforce(ruleset);
    close(ruleset.fd);
    withhold_sockets_without_landlock();
}
