#include "lib/mounts/resolve.h"

#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LOOKUP_ATTEMPTS = 1000
};

int open_restricted(int directory, const char *path, int flags, uint64_t restrictions) {
    struct open_how how = {
        .flags = (unsigned)flags, .mode = flags & O_CREAT ? 0666 : 0, .resolve = restrictions};
    return (int)syscall(SYS_openat2, directory, path, &how, sizeof how);
}

int open_without_links(const char *path, int flags) {
    return open_restricted(AT_FDCWD, path, flags, RESOLVE_NO_SYMLINKS);
}

int open_source(const char *source, int flags) {
    const char *pinned = plan_pinned_path(plan, source);
    int fd = pinned ? open_without_links(pinned, flags) : open(source, flags);
    if (pinned && fd < 0 && errno == ELOOP) {
        fail("remove it: a workload may have made it", "a link has taken the place of %s", pinned);
    }
    return fd;
}

/* Any rename or mount on the host makes a lookup of ".." ask for another try. */
int open_in_root(int root, const char *path, int flags) {
    int attempts = 0;
    int fd;
    do {
        fd = open_restricted(root, *path ? path : "/", flags,
                             RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    } while (fd < 0 && errno == EAGAIN && ++attempts < LOOKUP_ATTEMPTS);
    return fd;
}

int open_existing_ancestor(int root, const char *path, const char **rest) {
    char ancestor[2 * PATH_MAX];
    (void)snprintf(ancestor, sizeof ancestor, "%s", path);
    for (char *slash; (slash = strrchr(ancestor, '/'));) {
        *slash = '\0';
        *rest = path + (slash - ancestor);
        int fd = open_in_root(root, ancestor, O_PATH | O_DIRECTORY);
        if (fd >= 0 || errno != ENOENT) {
            return fd;
        }
    }
    errno = ENOENT;
    return -1;
}

bool read_link(int directory, const char *name, char target[PATH_MAX]) {
    ssize_t length = readlinkat(directory, name, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}
