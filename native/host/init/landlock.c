#include "host/init/landlock.h"

#include "host/mount_table.h"
#include "host/switch/switch.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/resolve.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/landlock.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Spelled out, because the headers may be older than the kernel. */
enum {
    ABI_NEEDED = 2,
    ABI_WITH_TRUNCATE = 3,
    ABI_WITH_TCP = 4,
    ABI_WITH_UNIX_SOCKETS = 9,

    ACCESS_TCP = 3, /* to bind and to connect */

    ACCESS_TRUNCATE = 1 << 14,
    ACCESS_UNIX_SOCKETS = 1 << 16,
    ACCESS_READ_FILE = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE,
    ACCESS_READ = ACCESS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    ACCESS_WRITE_FILE = LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE,
    ACCESS_ALL = (ACCESS_TRUNCATE << 1) - 1,
    ACCESS_OF_FILES = ACCESS_READ_FILE | ACCESS_WRITE_FILE | ACCESS_UNIX_SOCKETS,
};

static long abi;
static uint64_t handled;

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

void landlock_prepare(long most_abi) {
    abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    abi = abi < most_abi ? abi : most_abi;
    if (abi < ABI_NEEDED) {
        fail("add landlock to the kernel's lsm= parameter, or use the userspace engine",
             "the host engine needs Landlock, which this kernel lacks or has turned off");
    }
    if (abi < ABI_WITH_TCP && plan_switches_sockets(plan)) {
        fail("set network.mode to proxy, or use Linux 6.7 or later",
             "in the host engine, network mode switch needs Landlock's rules for TCP (%s)",
             plan->network_origin);
    }
    handled = ACCESS_ALL;
    if (abi < ABI_WITH_TRUNCATE) {
        handled &= ~(uint64_t)ACCESS_TRUNCATE;
    }
    if (abi >= ABI_WITH_UNIX_SOCKETS) {
        handled |= ACCESS_UNIX_SOCKETS;
    }
}

static void grant(int ruleset, int fd, uint64_t access) {
    struct stat status;
    must(fstat(fd, &status), "add a Landlock rule");
    struct landlock_path_beneath_attr rule = {
        .allowed_access = access & handled & (S_ISDIR(status.st_mode) ? ~0U : ACCESS_OF_FILES),
        .parent_fd = fd,
    };
    /* Pipes and sockets are outside every file system, and so outside Landlock. */
    if (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0 &&
        errno != EBADFD) {
        must(-1, "add a Landlock rule");
    }
}

static uint64_t access_to(const struct plan_mount *mount) {
    uint64_t access = mount->writable ? ACCESS_ALL : ACCESS_READ;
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

static void grant_path(int ruleset, const char *path, uint64_t access) {
    AUTO_CLOSE int fd = open_without_links(path, O_PATH);
    if (fd >= 0) { /* or else it is a link, or a later mount has covered it */
        grant(ruleset, fd, access);
    }
}

/* So that /dev/stdout opens, with no more rights than the stream has. */
static void grant_streams(int ruleset) {
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        int flags = (int)must(fcntl(fd, F_GETFL), "look at a standard stream");
        uint64_t reading = (flags & O_ACCMODE) == O_WRONLY ? 0 : ACCESS_READ_FILE;
        uint64_t writing = (flags & O_ACCMODE) == O_RDONLY ? 0 : ACCESS_WRITE_FILE;
        grant(ruleset, fd, reading | writing);
    }
}

/* Message queues are files too, in a file system of the sandbox's IPC namespace. */
static void grant_message_queues(int ruleset) {
    AUTO_CLOSE int context = fsopen("mqueue", FSOPEN_CLOEXEC);
    if (context >= 0) { /* or else this kernel has none */
        must(fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0), "find the message queues");
        AUTO_CLOSE int root = fsmount(context, FSMOUNT_CLOEXEC, 0);
        grant(ruleset, (int)must(root, "find the message queues"), ACCESS_ALL);
    }
}

/* An older Landlock cannot tell the host's sockets from the workload's own, so it gets neither. */
static void withhold_sockets_without_landlock(void) {
    const struct plan_mount *mount = first_to_withhold_sockets("/");
    if (mount && abi < ABI_WITH_UNIX_SOCKETS) {
        char text[2 * PATH_MAX];
        (void)snprintf(text, sizeof text,
                       "the workload gets no named Unix sockets, because this kernel cannot keep "
                       "it from the host's in %s (%s)",
                       mount->path, mount->origin);
        if (!plan->join.is_set) {
            print_message("note", text, "set sockets: true on host mounts that hold none");
        }
        forbid_named_unix_sockets();
    }
}

void landlock_confine(void) {
    /* Where it is handed the host's sockets, only the broker binds and connects TCP for it. */
    struct {
        uint64_t files;
        uint64_t network;
    } attributes = {handled, plan_switches_sockets(plan) ? ACCESS_TCP : 0};
    AUTO_CLOSE int ruleset =
        (int)must(syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0),
                  "create a Landlock ruleset");
    grant_path(ruleset, "/", ACCESS_READ);
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct plan_mount *mount = &plan->mounts[i];
        if (mount_location(mount) && mount->type != MOUNT_HIDDEN && mount->type != MOUNT_VIEW) {
            grant_path(ruleset, mount_location(mount), access_to(mount));
        }
    }
    grant_streams(ruleset);
    grant_message_queues(ruleset);
    must(syscall(SYS_landlock_restrict_self, ruleset, 0), "enforce the Landlock ruleset");
    withhold_sockets_without_landlock();
}
