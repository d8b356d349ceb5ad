#include "host/init/staging.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/resolve.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

static int staging = -1;
static dev_t staging_device;

static const char *new_name(void) {
    static char name[32];
    static unsigned count;
    (void)snprintf(name, sizeof name, "/entry-%u", count++);
    return name;
}

int tree_copy(int directory, const char *name) {
    return (int)must(copy_mounts(directory, name), "copy a mount");
}

const char *staging_attach(int tree) {
    const char *name = new_name();
    attach_at_new_name(tree, staging, name);
    return name;
}

int staging_enter(int procfs, bool keeps_network) {
    staging = make_tmpfs("0700", 0);
    enter_root(staging);
    struct stat status;
    must(fstat(staging, &status), "look at a mount");
    staging_device = status.st_dev;
    attach_at_new_name(dup(procfs), staging, "proc");
    if (keeps_network) {
        int network = open_tree(staging, "proc/self/ns/net", OPEN_TREE_CLONE);
        attach_at_new_name((int)must(network, "keep the network namespace"), staging,
                           STAGING_NETWORK);
    }
    attach_at_new_name(scaffold_make(0755), staging, STAGING_TREE);
    return staging;
}

bool is_in_staging_root(const struct stat *status) {
    return status->st_dev == staging_device;
}

int scaffold_make(mode_t mode) {
    const char *name = new_name();
    must(mkdir(name, mode), "create a directory for a mount");
    return tree_copy(staging, name);
}

int file_make(const char *name, mode_t mode, const char *content, size_t size) {
    name = name ? name : new_name();
    AUTO_CLOSE int fd = (int)must(openat(staging, name, O_WRONLY | O_CREAT | O_EXCL, mode),
                                  "create a file for a mount");
    while (size > 0) {
        size_t written = (size_t)must(write(fd, content, size), "write a view");
        content += written;
        size -= written;
    }
    return tree_copy(staging, name);
}

void directory_pin(int directory) {
    AUTO_CLOSE int lid = scaffold_make(0);
    attach_mount(lid, staging, staging_attach(tree_copy(directory, "")));
}

int tree_open_root(void) {
    return (int)must(open(STAGING_TREE, O_PATH), "open the sandbox's root");
}

int tree_open(const char *path, int flags) {
    AUTO_CLOSE int root = tree_open_root();
    return open_in_root(root, path, flags);
}

void tree_locate_file(int fd, char path[PATH_MAX]) {
    char link[32];
    char target[PATH_MAX];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    must(read_link(AT_FDCWD, link, target) ? 0 : -1, "locate a mount");
    const char *inside = target + strlen(STAGING_TREE);
    (void)snprintf(path, PATH_MAX, "%s", *inside ? inside : "/");
}

/* On the file system itself, so that it holds for every scaffold and view at once. */
static void seal(void) {
    AUTO_CLOSE int context =
        (int)must(fspick(staging, "", FSPICK_EMPTY_PATH), "make the sandbox's root read-only");
    must(fsconfig(context, FSCONFIG_SET_FLAG, "ro", NULL, 0), "make the sandbox's root read-only");
    must(fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0),
         "make the sandbox's root read-only");
}

void staging_leave(void) {
    seal();
    AUTO_CLOSE int root = tree_open_root();
    attach_mount(root, AT_FDCWD, "/");
    must(fchdir(root), "enter the sandbox's root");
    must(chroot("."), "enter the sandbox's root");
}
