#include "host/broker/watch.h"

#include "host/broker/callers.h"
#include "host/mount_table.h"
#include "lib/confine/descriptors.h"
#include "lib/mounts/resolve.h"
#include "lib/service/report.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum effect {
    LOOKS,
    OPENS,        /* with its flags in the next argument */
    OPENS_HOW,    /* with a struct open_how in the next argument */
    CREATES,      /* as creat does */
    CHANGES_FILE, /* following a last link */
    CHANGES_LINK, /* not following it */
    ADDS_NAME,
    REMOVES_NAME,
    REPLACES_NAME,
};

/* The headers may be older than these. */
enum {
    SYS_FCHMODAT2 = 452,
    SYS_SETXATTRAT = 463,
    SYS_REMOVEXATTRAT = 466,
    SYS_FILE_SETATTR = 469,
};

/* With `has_base`, the argument before the path is the directory that it starts from. */
static const struct path_argument {
    int syscall;
    int index;
    bool has_base;
    enum effect effect;
} path_arguments[] = {
    {SYS_open, 0, false, OPENS},
    {SYS_openat, 1, true, OPENS},
    {SYS_openat2, 1, true, OPENS_HOW},
    {SYS_creat, 0, false, CREATES},
    {SYS_stat, 0, false, LOOKS},
    {SYS_lstat, 0, false, LOOKS},
    {SYS_newfstatat, 1, true, LOOKS},
    {SYS_statx, 1, true, LOOKS},
    {SYS_statfs, 0, false, LOOKS},
    {SYS_access, 0, false, LOOKS},
    {SYS_faccessat, 1, true, LOOKS},
    {SYS_faccessat2, 1, true, LOOKS},
    {SYS_readlink, 0, false, LOOKS},
    {SYS_readlinkat, 1, true, LOOKS},
    {SYS_chdir, 0, false, LOOKS},
    {SYS_execve, 0, false, LOOKS},
    {SYS_execveat, 1, true, LOOKS},
    {SYS_truncate, 0, false, CHANGES_FILE},
    {SYS_chmod, 0, false, CHANGES_FILE},
    {SYS_fchmodat, 1, true, CHANGES_FILE},
    {SYS_FCHMODAT2, 1, true, CHANGES_FILE},
    {SYS_chown, 0, false, CHANGES_FILE},
    {SYS_lchown, 0, false, CHANGES_LINK},
    {SYS_fchownat, 1, true, CHANGES_LINK},
    {SYS_utime, 0, false, CHANGES_FILE},
    {SYS_utimes, 0, false, CHANGES_FILE},
    {SYS_futimesat, 1, true, CHANGES_FILE},
    {SYS_utimensat, 1, true, CHANGES_LINK},
    {SYS_setxattr, 0, false, CHANGES_FILE},
    {SYS_lsetxattr, 0, false, CHANGES_LINK},
    {SYS_SETXATTRAT, 1, true, CHANGES_LINK},
    {SYS_removexattr, 0, false, CHANGES_FILE},
    {SYS_lremovexattr, 0, false, CHANGES_LINK},
    {SYS_REMOVEXATTRAT, 1, true, CHANGES_LINK},
    {SYS_FILE_SETATTR, 1, true, CHANGES_LINK},
    {SYS_mkdir, 0, false, ADDS_NAME},
    {SYS_mkdirat, 1, true, ADDS_NAME},
    {SYS_mknod, 0, false, ADDS_NAME},
    {SYS_mknodat, 1, true, ADDS_NAME},
    {SYS_symlink, 1, false, ADDS_NAME},
    {SYS_symlinkat, 2, true, ADDS_NAME},
    {SYS_link, 1, false, ADDS_NAME},
    {SYS_linkat, 3, true, ADDS_NAME},
    {SYS_rmdir, 0, false, REMOVES_NAME},
    {SYS_unlink, 0, false, REMOVES_NAME},
    {SYS_unlinkat, 1, true, REMOVES_NAME},
    {SYS_rename, 0, false, REMOVES_NAME},
    {SYS_rename, 1, false, REPLACES_NAME},
    {SYS_renameat, 1, true, REMOVES_NAME},
    {SYS_renameat, 3, true, REPLACES_NAME},
    {SYS_renameat2, 1, true, REMOVES_NAME},
    {SYS_renameat2, 3, true, REPLACES_NAME},
};

/* Where a path leads in the workload's tree. */
struct destination {
    char path[2 * PATH_MAX];
    unsigned missing_names;
};

/* The kernel spells the path from the root of the workload's tree. */
static bool spell(int fd, char path[PATH_MAX]) {
    char link[32];
    (void)snprintf(link, sizeof link, "/self/fd/%d", fd);
    return fd >= 0 && read_link(AT_FDCWD, link, path) && path[0] == '/';
}

static bool read_path(const struct seccomp_notif *call, const struct path_argument *argument,
                      char path[2 * PATH_MAX]) {
    char guest_path[PATH_MAX];
    size_t size = caller_read(call, call->data.args[argument->index], guest_path, PATH_MAX);
    if (!memchr(guest_path, '\0', size) || !guest_path[0]) {
        return false;
    }
    char base[PATH_MAX] = "";
    if (guest_path[0] != '/') {
        int guest_fd = argument->has_base ? (int)call->data.args[argument->index - 1] : AT_FDCWD;
        char name[32];
        (void)snprintf(name, sizeof name, "fd/%d", guest_fd);
        AUTO_CLOSE int directory = caller_open(call, guest_fd == AT_FDCWD ? "cwd" : name, O_PATH);
        if (!spell(directory, base)) {
            return false;
        }
    }
    (void)snprintf(path, 2UL * PATH_MAX, "%s/%s", base, guest_path);
    return true;
}

static unsigned count_names(const char *path) {
    unsigned count = 0;
    for (; *path; path++) {
        if (path[0] == '/' && path[1] != '/' && path[1] != '\0') {
            count++;
        }
    }
    return count;
}

/* Follows the path as far as it exists, and keeps the rest as it is written. */
static bool follow(int root, const char *path, bool follows_last, struct destination *destination) {
    const char *rest = "";
    AUTO_CLOSE int fd = open_in_root(root, path, follows_last ? O_PATH : O_PATH | O_NOFOLLOW);
    if (fd < 0 && errno == ENOENT) {
        fd = open_existing_ancestor(root, path, &rest);
    }
    char found[PATH_MAX];
    /* An absolute path starts with two slashes, so at `path` even the base directory is gone. */
    if (rest == path || !spell(fd, found)) {
        return false;
    }
    destination->missing_names = count_names(rest);
    const char *start = *rest && strcmp(found, "/") == 0 ? "" : found;
    if (*rest && rest[1] == '/') {
        rest++;
    }
    (void)snprintf(destination->path, sizeof destination->path, "%s%s", start, rest);
    return true;
}

static int open_flags_of(const struct seccomp_notif *call, const struct path_argument *argument) {
    uint64_t flags = call->data.args[argument->index + 1];
    if (argument->effect == OPENS_HOW && caller_read(call, flags, &flags, sizeof flags) == 0) {
        return O_RDONLY;
    }
    if (argument->effect == CREATES) {
        return O_WRONLY | O_CREAT | O_TRUNC;
    }
    return argument->effect == OPENS || argument->effect == OPENS_HOW ? (int)(flags & INT_MAX) : -1;
}

/* What a read-only mount would make of it, or REPORT_PROBED if it would not be the obstacle. */
static enum report_kind change_of(enum effect effect, int open_flags, unsigned missing_names) {
    bool opens = open_flags >= 0 && !(open_flags & O_PATH);
    bool creates =
        effect == ADDS_NAME || effect == REPLACES_NAME || (opens && open_flags & O_CREAT);
    if (missing_names > 0) {
        return creates && missing_names == 1 ? REPORT_READ_ONLY_NAME : REPORT_PROBED;
    }
    if (effect == REMOVES_NAME || effect == REPLACES_NAME) {
        return REPORT_READ_ONLY_NAME;
    }
    bool writes = effect == CHANGES_FILE || effect == CHANGES_LINK ||
                  (opens && open_flags & (O_ACCMODE | O_TRUNC));
    return writes ? REPORT_READ_ONLY : REPORT_PROBED;
}

static void judge(const struct seccomp_notif *call, const struct path_argument *argument,
                  const struct destination *destination) {
    const struct plan_mount *mount = mount_holding(destination->path);
    int open_flags = open_flags_of(call, argument);
    struct report_details report = {
        .kind = change_of(argument->effect, open_flags, destination->missing_names),
        .mount = mount,
        .detail = open_flags,
        .audited = mount && mount->audited,
        .text = destination->path,
    };
    if (mount && mount->type == MOUNT_HIDDEN) {
        report.kind = REPORT_HIDDEN;
    } else if (report.kind == REPORT_PROBED) {
        if (mount || destination->missing_names == 0 || !plan->audit) {
            return;
        }
    } else if (mount && ((mount->writable && !mount->audited) || mount->type == MOUNT_DEV)) {
        return;
    }
    caller_report(call, report);
}

void watch_paths(const struct seccomp_notif *call) {
    for (size_t i = 0; i < sizeof path_arguments / sizeof *path_arguments; i++) {
        const struct path_argument *argument = &path_arguments[i];
        char path[2 * PATH_MAX];
        if (argument->syscall != call->data.nr || !read_path(call, argument, path)) {
            continue;
        }
        AUTO_CLOSE int root = caller_open(call, "root", O_PATH);
        struct destination destination;
        if (follow(root, path, argument->effect < CHANGES_LINK, &destination)) {
            judge(call, argument, &destination);
        }
    }
}
