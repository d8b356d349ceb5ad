#include "lib/mounts/builder.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/obstacles.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Takes a new context, and makes it ready to be mounted. */
static void configure(int context, const char *const *options, const char *action) {
    for (; options[0]; options += 2) {
        must(fsconfig(context, FSCONFIG_SET_STRING, options[0], options[1], 0), action);
    }
    must(fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0), action);
}

int make_file_system(const char *type, const char *const *options, unsigned attributes) {
    char action[32];
    (void)snprintf(action, sizeof action, "create a %s", type);
    AUTO_CLOSE int context = (int)must_be_permitted(fsopen(type, FSOPEN_CLOEXEC), action);
    configure(context, options, action);
    return (int)must(fsmount(context, FSMOUNT_CLOEXEC, attributes), "mount a file system");
}

int make_tmpfs(const char *mode, uint64_t size) {
    char bytes[32];
    (void)snprintf(bytes, sizeof bytes, "%" PRIu64, size);
    const char *const options[] = {"mode", mode, size ? "size" : NULL, bytes, NULL};
    return make_file_system("tmpfs", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
}

int try_procfs(const char *subset, unsigned attributes) {
    const char *const options[] = {subset ? "subset" : NULL, subset, NULL};
    AUTO_CLOSE int context = fsopen("proc", FSOPEN_CLOEXEC);
    if (context < 0) {
        return -1;
    }
    configure(context, options, "create a proc");
    attributes |= MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;
    /* A user namespace has to repeat the host's atime setting, so try each. */
    static const unsigned atime_settings[] = {MOUNT_ATTR_RELATIME, MOUNT_ATTR_NOATIME,
                                              MOUNT_ATTR_STRICTATIME};
    int tree = -1;
    for (size_t i = 0; i < sizeof atime_settings / sizeof *atime_settings; i++) {
        tree = fsmount(context, FSMOUNT_CLOEXEC, attributes | atime_settings[i]);
        if (tree >= 0 || errno != EPERM) {
            break;
        }
    }
    return tree;
}

int make_procfs(const char *subset, unsigned attributes) {
    return (int)must_mount_procfs(try_procfs(subset, attributes));
}

int copy_mounts(int directory, const char *name) {
    return open_tree(directory, name,
                     OPEN_TREE_CLONE | AT_RECURSIVE | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
}

void restrict_mounts(int tree, unsigned attributes) {
    struct mount_attr change = {.attr_set = attributes};
    must(mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change, sizeof change),
         "restrict a mount");
}

void make_mount_read_only(int tree) {
    struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
    must(mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof change), "make a mount read-only");
}

int make_mount_point(int directory, const char *name, bool is_directory) {
    return is_directory ? mkdirat(directory, name, 0755)
                        : mknodat(directory, name, S_IFREG | 0644, 0);
}

void attach_mount(int tree, int directory, const char *path) {
    must(move_mount(tree, "", directory, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH),
         "attach a mount");
}

void attach_at_new_name(int tree, int directory, const char *name) {
    struct stat status;
    must(fstat(tree, &status), "look at a mount");
    must(make_mount_point(directory, name, S_ISDIR(status.st_mode)), "create a mount point");
    attach_mount(tree, directory, name);
    close(tree);
}

int try_private_mounts(void) {
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL);
}

void make_mounts_private(void) {
    must_be_permitted(try_private_mounts(), "make the mounts private");
}

void enter_root(int tree) {
    attach_mount(tree, AT_FDCWD, "/");
    must(fchdir(tree), "enter the new root");
    /* This stacks the old root on the new one, from where it is detached. */
    must_be_permitted(syscall(SYS_pivot_root, ".", "."), "change the root");
    must(umount2(".", MNT_DETACH), "detach the host's files");
    must(chdir("/"), "enter the new root");
}

void enter_root_with(const struct root_entry *entries, size_t count) {
    AUTO_CLOSE int root = make_tmpfs("0755", 0);
    enter_root(root);
    for (size_t i = 0; i < count; i++) {
        if (entries[i].tree >= 0) {
            mkdirat(root, dirname(must_copy(entries[i].name)), 0755); /* It may be there. */
            attach_at_new_name(entries[i].tree, root, entries[i].name);
        }
    }
    make_mount_read_only(root);
}
