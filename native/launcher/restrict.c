#include "launcher/restrict.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/resolve.h"
#include "lib/mounts/spares.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    EXIT_BUSY = 3
};

static int set_read_only(const char *name, bool read_only) {
    struct mount_attr attributes = {.attr_set = read_only ? MOUNT_ATTR_RDONLY : 0,
                                    .attr_clr = read_only ? 0 : MOUNT_ATTR_RDONLY};
    /* What lies beneath may have been read-only all along, so going back leaves it alone. */
    return mount_setattr(AT_FDCWD, name, AT_SYMLINK_NOFOLLOW | (read_only ? AT_RECURSIVE : 0),
                         &attributes, sizeof attributes);
}

/* The kernel refuses while any process has a file there open or mapped for writing. */
static void make_read_only(char **steps) {
    for (char **step = steps; *step; step += 2) {
        if (strcmp(step[0], "read-only") != 0 || set_read_only(step[1], true) == 0) {
            continue;
        }
        must(errno == EBUSY ? 0 : -1, "make a mount read-only");
        for (char **earlier = steps; earlier < step; earlier += 2) {
            must(strcmp(earlier[0], "read-only") == 0 ? set_read_only(earlier[1], false) : 0,
                 "restore a mount");
        }
        (void)fputs(step[1], stdout);
        exit(EXIT_BUSY);
    }
}

static void mask(const char *path) {
    AUTO_CLOSE int target =
        open_restricted(AT_FDCWD, path, O_PATH | O_NOFOLLOW, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    struct stat status = {0};
    must(target < 0 ? -1 : fstat(target, &status), "mask a file");
    const char *cover = S_ISDIR(status.st_mode) ? SPARE_DIRECTORY : SPARE_FILE;
    AUTO_CLOSE int tree = (int)must(open_tree(AT_FDCWD, cover, OPEN_TREE_CLONE), "mask a file");
    attach_mount(tree, target, "");
}

void restrict_main(int argc, char **argv) {
    if (argc % 2 == 0) {
        fail(NULL, "--restrict takes a descriptor and pairs of words");
    }
    int namespace = (int)strtol(argv[2], NULL, 10);
    if (setns(namespace, CLONE_NEWNS) < 0) {
        enter_owner_of(namespace);
        must(setns(namespace, CLONE_NEWNS), "enter the workload's mounts");
    }
    make_read_only(argv + 3);
    for (char **step = argv + 3; *step; step += 2) {
        if (strcmp(step[0], "mask") == 0) {
            mask(step[1]);
        }
    }
    exit(0);
}
