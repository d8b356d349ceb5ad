/*
 * The part of the path that exists is opened like any source, so through no link that a workload
 * could have planted. Each folder below it is made and entered by its name, through no link at all.
 *
 * Root makes the last folder sticky, which means nothing while only root can write there. That
 * marks it as nobody's yet: the launch that made it may only read it, or be killed. The first
 * launch that has a user for it gives it away, and clears the mark.
 */
#include "launcher/new_sources.h"

#include "launcher/users.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/resolve.h"
#include "lib/service/service.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FOLDER_MODE = 0755
};

static _Noreturn void fail_to_create(const struct plan_mount *mount) {
    fail("create it yourself, or correct the mount's source",
         "cannot create the folder %s for the mount at %s: %s (%s)", mount->data, mount->path,
         strerror(errno), mount->origin);
}

/* Opens the deepest folder of the path that exists. `*rest` then has the names that follow it. */
static int open_existing_part(const char *path, bool is_pinned, const char **rest) {
    char part[PATH_MAX];
    size_t length = strnlen(path, sizeof part - 1);
    for (;;) {
        *(char *)mempcpy(part, path, length) = '\0';
        int fd = open_restricted(AT_FDCWD, length ? part : "/", O_PATH | O_DIRECTORY,
                                 is_pinned ? RESOLVE_NO_SYMLINKS : 0);
        const char *slash = strrchr(part, '/');
        if (fd >= 0 || errno != ENOENT || !slash) {
            *rest = path + length;
            return fd;
        }
        length = (size_t)(slash - part);
    }
}

static bool is_empty(int folder) {
    DIR *listing = fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY));
    size_t count = 0;
    while (listing && readdir(listing)) {
        count++;
    }
    return listing && closedir(listing) == 0 && count <= 2;
}

/* Under root, the workload is held to the real owners of a host mount, so it needs the folder. */
static bool give_away(int folder) {
    if (plan->host_user.is_set) {
        return fchownat(folder, "", plan->host_user.uid, plan->host_user.gid, AT_EMPTY_PATH) == 0;
    }
    if (plan->identities.count == 0) {
        return true;
    }
    struct identity user = user_identity(&plan->users[0]);
    /* The root of a user namespace may lack that ID, and then no file can be that user's. */
    return fchownat(folder, "", user.uid, user.gid, AT_EMPTY_PATH) == 0 || errno == EINVAL;
}

/* Whoever can write to the folder above could have put another, with files, in its place. */
static bool claim_if_marked(int folder) {
    struct stat status;
    bool is_marked = fstat(folder, &status) == 0 && status.st_uid == 0 &&
                     (status.st_mode & (S_ISVTX | S_IWGRP | S_IWOTH)) == S_ISVTX;
    if (!is_marked || !is_empty(folder)) {
        return true;
    }
    return give_away(folder) && fchmodat(folder, ".", status.st_mode & ~S_ISVTX, 0) == 0;
}

static void create_source(const struct plan_mount *mount) {
    const char *pinned = plan_pinned_path(plan, mount->data);
    const char *rest;
    AUTO_CLOSE int folder = open_existing_part(pinned ? pinned : mount->data, pinned, &rest);
    bool is_root = geteuid() == 0;
    while (folder >= 0 && rest[0] == '/' && rest[1]) {
        char name[PATH_MAX];
        size_t length = strcspn(rest + 1, "/");
        *(char *)mempcpy(name, rest + 1, length) = '\0';
        rest += 1 + length;
        bool is_last = rest[0] == '\0' || rest[1] == '\0';
        mode_t mode = is_root && is_last ? FOLDER_MODE | S_ISVTX : FOLDER_MODE;
        /* Another launch may be making it too. */
        if (mkdirat(folder, name, mode) < 0 && errno != EEXIST) {
            fail_to_create(mount);
        }
        AUTO_CLOSE int above = folder;
        folder = open_restricted(above, name, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    }
    if (folder < 0) {
        fail_to_create(mount);
    }
    bool has_user_for_it = mount->writable || plan->host_user.is_set;
    if (is_root && has_user_for_it && !claim_if_marked(folder)) {
        fail_to_create(mount);
    }
}

/* A folder is given away only while it is empty, so shorter paths come first. */
void new_sources_create(void) {
    for (size_t size = 0; size < PATH_MAX && !plan->join.is_set;) {
        size_t next_size = PATH_MAX;
        for (size_t i = 0; i < plan->mount_count; i++) {
            const struct plan_mount *mount = &plan->mounts[i];
            if (mount->create && mount->data_size == size) {
                create_source(mount);
            } else if (mount->create && mount->data_size > size) {
                next_size = MIN(next_size, mount->data_size);
            }
        }
        size = next_size;
    }
}
