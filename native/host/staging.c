#include "host/staging.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/namespaces.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

static int staging = -1;
static dev_t staging_device;

static const char *new_name(void) {
    static char name[32];
    static unsigned count;
    (void)snprintf(name, sizeof name, "/entry-%u", count++);
    return name;
}

int entry_make(int directory, const char *name, bool is_directory) {
    return is_directory ? mkdirat(directory, name, 0755)
                        : mknodat(directory, name, S_IFREG | 0644, 0);
}

int tree_copy(int directory, const char *name) {
    unsigned flags = OPEN_TREE_CLONE | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    return (int)must(open_tree(directory, name, flags), "copy a mount");
}

static void attach_at(const char *name, int tree) {
    struct stat status;
    must(fstat(tree, &status), "look at a mount");
    must(entry_make(staging, name, S_ISDIR(status.st_mode)), "create a mount point");
    attach_mount(tree, staging, name);
    close(tree);
}

const char *staging_attach(int tree) {
    const char *name = new_name();
    attach_at(name, tree);
    return name;
}

int staging_enter(int procfs) {
    staging = make_tmpfs("0700", 0);
    enter_root(staging);
    struct stat status;
    must(fstat(staging, &status), "look at a mount");
    staging_device = status.st_dev;
    attach_at("proc", dup(procfs));
    if (plan->manager.is_set) {
        attach_at(STAGING_NETWORK,
                  (int)must(open_tree(staging, "proc/self/ns/net", OPEN_TREE_CLONE),
                            "keep the network namespace"));
    }
    attach_at(STAGING_TREE, scaffold_make(0755));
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

int tree_open(const char *path, int flags) {
    /* Opened anew each time, because a later mount may have covered it. */
    AUTO_CLOSE int root = (int)must(open(STAGING_TREE, O_PATH), "open the sandbox's root");
    struct open_how how = {.flags = (unsigned)flags,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    long fd;
    do { /* Any rename or mount on the host makes a lookup of ".." ask for another try. */
        fd = syscall(SYS_openat2, root, *path ? path : "/", &how, sizeof how);
    } while (fd < 0 && errno == EAGAIN);
    return (int)fd;
}

void tree_locate_file(int fd, char path[PATH_MAX]) {
    char link[32];
    char target[PATH_MAX];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    target[must(readlink(link, target, sizeof target - 1), "locate a mount")] = '\0';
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
    AUTO_CLOSE int root = (int)must(open(STAGING_TREE, O_PATH), "open the sandbox's root");
    attach_mount(root, AT_FDCWD, "/");
    must(fchdir(root), "enter the sandbox's root");
    must(chroot("."), "enter the sandbox's root");
}
