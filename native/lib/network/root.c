#include "lib/network/root.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/resolve.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

const char *peers_directory = PEERS_DIRECTORY;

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

void net_enter_root(void) {
    struct root_entry *entries = must_allocate(1 + plan->mount_count, sizeof *entries);
    int peers = plan->peer_socket.name ? net_copy_tree(plan->peer_socket.directory) : -1;
    entries[0] = (struct root_entry){PEERS_DIRECTORY, peers};
    size_t count = 1;
    for (const struct plan_mount *mount = plan->mounts; mount < plan->mounts + plan->mount_count;
         mount++) {
        if (mount->sockets) {
            char name[32];
            (void)snprintf(name, sizeof name, "/%zu", count - 1);
            /* A missing source is skipped, or else fs says why the sandbox cannot start. */
            int tree = access(mount->data, F_OK) == 0 ? net_copy_tree(mount->data) : -1;
            entries[count++] = (struct root_entry){must_copy(name), tree};
        }
    }
    enter_root_with(entries, count);
    free(entries);
    /* Abstract sockets belong to the network namespace, so leave the host's where possible. */
    if (!plan_reaches_outside(plan)) {
        must(unshare(CLONE_NEWNET), "create net's network namespace");
    }
}
