#include "services/net/root.h"

#include "confine/descriptors.h"
#include "confine/fail.h"
#include "confine/namespaces.h"
#include "services/service.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>

/* A read-only mount still lets sockets be connected to. No link in it leads anywhere. */
static int copy_tree(const char *source) {
    int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | AT_RECURSIVE);
    if (tree < 0) {
        fail(NULL, "cannot reach the sockets in %s: %s", source, strerror(errno));
    }
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSYMFOLLOW |
                                                MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    must(mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes),
         "restrict a mount");
    return tree;
}

void net_enter_root(void) {
    AUTO_CLOSE int doors = copy_tree(plan->door.directory);
    AUTO_CLOSE int root = make_tmpfs("0755", 0);
    enter_root(root);
    must(mkdir(DOORS_DIRECTORY, 0755), "create a directory for a mount");
    attach_mount(doors, AT_FDCWD, DOORS_DIRECTORY);
    make_mount_read_only(root);
    /* Abstract sockets belong to the network namespace, so leave the host's where possible. */
    if (!plan_reaches_outside(plan)) {
        must(unshare(CLONE_NEWNET), "create net's network namespace");
    }
}
