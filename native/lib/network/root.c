#include "lib/network/root.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/landlock.h"
#include "lib/confine/layers.h"
#include "lib/confine/privileges.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/resolve.h"
#include "lib/network/local_sockets.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

const char *peers_directory = PEERS_DIRECTORY;

static struct root_entry *entries;
static size_t entry_count;

/* A read-only mount still lets sockets be connected to. No link in it leads anywhere. */
int net_copy_tree(const char *source) {
    AUTO_CLOSE int opened = open_source(source, O_PATH);
    int tree = opened < 0 ? -1 : copy_mounts(opened, "");
    if (tree < 0) {
        fail(NULL, "cannot reach the sockets in %s: %s", source, strerror(errno));
    }
    restrict_mounts(tree, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSYMFOLLOW | MOUNT_ATTR_NOSUID |
                              MOUNT_ATTR_NODEV);
    return tree;
}

static int open_sockets(const char *source) {
    if (layers.has_namespaces) {
        return net_copy_tree(source);
    }
    int fd = open_source(source, O_PATH);
    if (fd < 0) {
        fail(NULL, "cannot reach the sockets in %s: %s", source, strerror(errno));
    }
    return fd;
}

static void open_entries(void) {
    entries = must_allocate(1 + plan->mount_count, sizeof *entries);
    int peers = plan->peer_socket.name ? open_sockets(plan->peer_socket.directory) : -1;
    entries[entry_count++] = (struct root_entry){PEERS_DIRECTORY, peers};
    for (const struct plan_mount *mount = plan->mounts; mount < plan->mounts + plan->mount_count;
         mount++) {
        if (mount->sockets) {
            char name[32];
            (void)snprintf(name, sizeof name, "/%zu", entry_count - 1);
            /* A missing source is skipped, or else fs says why the sandbox cannot start. */
            int tree = access(mount->data, F_OK) == 0 ? open_sockets(mount->data) : -1;
            entries[entry_count++] = (struct root_entry){must_copy(name), tree};
        }
    }
}

/* Net can then open no file, and under Landlock 9 connect only to the sockets in the entries. */
static struct ruleset make_ruleset(void) {
    struct ruleset ruleset =
        landlock_create((struct landlock_limits){.files = ACCESS_FILES | ACCESS_UNIX_SOCKETS,
                                                 .scopes = SCOPE_SIGNALS | SCOPE_ABSTRACT_SOCKETS});
    for (size_t i = 0; i < entry_count; i++) {
        if (entries[i].tree >= 0) {
            landlock_grant(ruleset, entries[i].tree, ACCESS_UNIX_SOCKETS);
        }
    }
    return ruleset;
}

void net_enter_root(void) {
    open_entries();
    struct ruleset ruleset = make_ruleset();
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    if (layers.has_namespaces) {
        enter_root_with(entries, entry_count);
        forbid_call(SYS_openat2);
        /* Abstract sockets belong to the network namespace, so leave the host's where possible. */
        if (!plan_reaches_outside(plan)) {
            must(unshare(CLONE_NEWNET), "create net's network namespace");
        }
    } else {
        local_sockets_keep_beneath(entries, entry_count);
    }
    landlock_enforce(ruleset);
    close_if_open(&ruleset.fd);
}
