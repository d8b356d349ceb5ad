#include "lib/network/root.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

const char *doors_directory = DOORS_DIRECTORY;

/* A read-only mount still lets sockets be connected to. No link in it leads anywhere. */
int net_copy_tree(const char *source) {
    const char *pinned = plan_pinned_path(plan, source);
    AUTO_CLOSE int place = pinned ? open_without_links(pinned, O_PATH) : open(source, O_PATH);
    int tree =
        place < 0 ? -1 : open_tree(place, "", OPEN_TREE_CLONE | AT_RECURSIVE | AT_EMPTY_PATH);
    if (tree < 0) {
        fail(NULL, "cannot reach the sockets in %s: %s", source, strerror(errno));
    }
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSYMFOLLOW |
                                                MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    must(mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes),
         "restrict a mount");
    return tree;
}

static void attach(int tree, const char *name) {
    struct stat status;
    must(fstat(tree, &status), "look at a mount");
    must(S_ISDIR(status.st_mode) ? mkdir(name, 0755) : mknod(name, S_IFREG | 0644, 0),
         "create a place for a mount");
    attach_mount(tree, AT_FDCWD, name);
    close(tree);
}

void net_enter_root(void) {
    int doors = plan->door.name ? net_copy_tree(plan->door.directory) : -1;
    int *trees = must_allocate(plan->mount_count, sizeof *trees);
    unsigned count = 0;
    for (const struct plan_mount *mount = plan->mounts; mount < plan->mounts + plan->mount_count;
         mount++) {
        /* A source that is missing is skipped, or else fs says why the sandbox cannot start. */
        if (mount->sockets) {
            trees[count++] = access(mount->data, F_OK) == 0 ? net_copy_tree(mount->data) : -1;
        }
    }
    AUTO_CLOSE int root = make_tmpfs("0755", 0);
    enter_root(root);
    if (doors >= 0) {
        attach(doors, DOORS_DIRECTORY);
    }
    for (unsigned number = 0; number < count; number++) {
        char name[16];
        (void)snprintf(name, sizeof name, "/%u", number);
        if (trees[number] >= 0) {
            attach(trees[number], name);
        }
    }
    free(trees);
    make_mount_read_only(root);
    /* Abstract sockets belong to the network namespace, so leave the host's where possible. */
    if (!plan_reaches_outside(plan)) {
        must(unshare(CLONE_NEWNET), "create net's network namespace");
    }
}
