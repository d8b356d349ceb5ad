#include "host/init/mount_points.h"

#include "host/init/staging.h"
#include "host/mount_table.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/resolve.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    MAX_LINKS = 40
};

enum ground {
    GROUND_SCAFFOLD,
    GROUND_READ_ONLY,
    GROUND_PROC,
    GROUND_PRIVATE, /* writable, and the sandbox's own */
    GROUND_HOST,    /* writable, and the host's */
};

/* A name in a directory that exists. */
struct spot {
    int parent;
    char parent_path[PATH_MAX];
    char name[NAME_MAX + 1];
    enum ground ground;
    const char *origin;
};

static _Noreturn void fail_at(const char *path, const char *origin) {
    fail(NULL, "cannot create %s in the sandbox: %s (%s)", path, strerror(errno), origin);
}

static void join(char path[PATH_MAX], const char *directory, const char *name, const char *origin) {
    if (snprintf(path, PATH_MAX, "%s/%s", strcmp(directory, "/") ? directory : "", name) >=
        PATH_MAX) {
        errno = ENAMETOOLONG;
        fail_at(directory, origin);
    }
}

static long check(long result, const struct spot *spot) {
    if (result < 0) {
        int error = errno;
        char path[PATH_MAX];
        join(path, spot->parent_path, spot->name, spot->origin);
        errno = error;
        fail_at(path, spot->origin);
    }
    return result;
}

static enum ground ground_of(int directory, const char *path) {
    struct stat status;
    struct statfs system;
    must(fstat(directory, &status), "look at a mount");
    must(fstatfs(directory, &system), "look at a mount");
    const struct plan_mount *mount = mount_holding(path);
    if (is_in_staging_root(&status)) {
        return GROUND_SCAFFOLD;
    }
    if (system.f_type == PROC_SUPER_MAGIC) {
        return GROUND_PROC;
    }
    if (system.f_flags & ST_RDONLY || !mount || !mount->writable || mount->audited) {
        return GROUND_READ_ONLY;
    }
    return mount->type == MOUNT_HOST ? GROUND_HOST : GROUND_PRIVATE;
}

/* Takes the directory over. */
static void spot_take(struct spot *spot, int parent, const char *name, const char *origin) {
    spot->parent = parent;
    spot->origin = origin;
    (void)snprintf(spot->name, sizeof spot->name, "%.*s", (int)strcspn(name, "/"), name);
    tree_locate_file(parent, spot->parent_path);
    spot->ground = ground_of(parent, spot->parent_path);
}

static void spot_close(const struct spot *spot) {
    close(spot->parent);
}

#define AUTO_SPOT __attribute__((cleanup(spot_close))) struct spot

static void imitate_entry(const struct spot *spot, int scaffold, const char *name) {
    char target[PATH_MAX];
    if (read_link(spot->parent, name, target)) {
        check(symlinkat(target, scaffold, name), spot);
        return;
    }
    AUTO_CLOSE int entry = openat(spot->parent, name, O_PATH | O_NOFOLLOW);
    if (entry < 0 && errno == ENOENT) {
        return; /* The host has just removed it. */
    }
    struct stat status = {0};
    check(entry < 0 ? -1 : fstat(entry, &status), spot);
    check(make_mount_point(scaffold, name, S_ISDIR(status.st_mode)), spot);
    AUTO_CLOSE int tree = tree_copy(entry, "");
    attach_mount(tree, scaffold, name);
}

/* Puts a scaffold with all entries but the spot's own in the place of its directory. */
static void imitate_parent(struct spot *spot) {
    struct stat status;
    check(fstat(spot->parent, &status), spot);
    DIR *listing = fdopendir((int)check(openat(spot->parent, ".", O_RDONLY | O_DIRECTORY), spot));
    if (!listing) {
        fail_at(spot->parent_path, spot->origin);
    }
    const char *staged = staging_attach(scaffold_make(status.st_mode & 01777));
    int scaffold = (int)check(open(staged, O_PATH | O_DIRECTORY), spot);
    /* If the user namespace lacks the owner, the workload is not that user either. */
    bool has_owner = fchownat(scaffold, "", status.st_uid, status.st_gid, AT_EMPTY_PATH) == 0;
    check(has_owner || errno == EINVAL ? 0 : -1, spot);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strcmp(name, spot->name) != 0) {
            imitate_entry(spot, scaffold, name);
        }
    }
    closedir(listing);
    attach_mount(scaffold, spot->parent, "");
    close(spot->parent);
    spot->parent = scaffold;
    spot->ground = GROUND_SCAFFOLD;
}

static void remove_from_scaffold(const struct spot *spot) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d/%s", spot->parent, spot->name);
    while (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
    }
    if (remove(path) < 0 && errno != ENOENT) {
        check(-1, spot);
    }
}

/* In an overlay whose changes are kept, it is marked so as not to count as the workload's. */
static void create(const struct spot *spot, bool is_directory) {
    check(make_mount_point(spot->parent, spot->name, is_directory), spot);
    const struct plan_mount *mount = mount_holding(spot->parent_path);
    if (spot->ground == GROUND_PRIVATE && mount->changes) {
        AUTO_CLOSE int entry = openat(spot->parent, spot->name, O_RDONLY | O_NOFOLLOW);
        check(entry < 0 ? -1 : fsetxattr(entry, "user.liteshield.mount-point", "", 0, 0), spot);
    }
}

/* Afterwards the name can be created, unless it is taken in a writable mount. */
static void vacate(struct spot *spot) {
    if (spot->ground == GROUND_READ_ONLY) {
        imitate_parent(spot);
    } else if (spot->ground == GROUND_SCAFFOLD) {
        remove_from_scaffold(spot);
    }
}

/*
 * Finds the first name of the path that is not a directory that exists, or else its last name. The
 * path is rewritten where a link leads nowhere. Returns what follows that name.
 */
static const char *find_gap(char path[PATH_MAX], const char *origin, struct spot *spot) {
    for (int links = 0; links < MAX_LINKS; links++) {
        AUTO_CLOSE int root = tree_open_root();
        const char *gap;
        int parent = open_existing_ancestor(root, path, &gap);
        if (parent < 0) {
            fail_at(path, origin);
        }
        spot_take(spot, parent, gap + 1, origin);
        const char *rest = strchrnul(gap + 1, '/');
        char target[PATH_MAX];
        if (!*rest || !read_link(parent, spot->name, target)) {
            return rest;
        }
        char linked[PATH_MAX];
        join(linked, target[0] == '/' ? "" : spot->parent_path, target, origin);
        join(target, linked, rest + 1, origin);
        memcpy(path, target, PATH_MAX);
        spot_close(spot);
    }
    errno = ELOOP;
    fail_at(path, origin);
}

static void guard_passage(const struct spot *spot) {
    if (spot->ground == GROUND_PRIVATE && mount_guards_passages(mount_holding(spot->parent_path))) {
        AUTO_CLOSE int scaffold = scaffold_make(0755);
        attach_mount(scaffold, spot->parent, spot->name);
    }
}

/* Makes the directories that lead to the path's last name. */
static void reach(const char *path, const char *origin, bool is_for_mount, struct spot *spot) {
    char followed[PATH_MAX];
    (void)snprintf(followed, sizeof followed, "%s", path);
    while (*find_gap(followed, origin, spot)) {
        vacate(spot);
        create(spot, true);
        if (is_for_mount) {
            guard_passage(spot);
        }
        spot_close(spot);
    }
}

int directory_ensure(const char *path, const char *origin) {
    char inside[PATH_MAX];
    join(inside, path, ".", origin);
    struct spot spot;
    reach(inside, origin, false, &spot);
    return spot.parent;
}

void put_tree(const char *path, int tree, const char *origin, char location[PATH_MAX]) {
    AUTO_SPOT spot;
    reach(path, origin, true, &spot);
    struct stat wanted;
    struct stat present;
    check(fstat(tree, &wanted), &spot);
    if (fstatat(spot.parent, spot.name, &present, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0 ||
        S_ISDIR(present.st_mode) != S_ISDIR(wanted.st_mode)) {
        errno = ENOTDIR;
        check(*spot.name ? 0 : -1, &spot);
        vacate(&spot);
        create(&spot, S_ISDIR(wanted.st_mode));
    }
    attach_mount(tree, spot.parent, spot.name);
    close(tree);
    join(location, spot.parent_path, spot.name, origin);
}

void put_link(const char *path, const char *target, const char *origin, char location[PATH_MAX]) {
    AUTO_SPOT spot;
    reach(path, origin, true, &spot);
    char present[PATH_MAX];
    if (!read_link(spot.parent, spot.name, present) || strcmp(present, target) != 0) {
        vacate(&spot);
        check(symlinkat(target, spot.parent, spot.name), &spot);
    }
    join(location, spot.parent_path, spot.name, origin);
}

void cover(int target) {
    struct stat status;
    must(fstat(target, &status), "cover a file");
    /* A directory can be passed through, to whatever the policy mounts beneath it. */
    AUTO_CLOSE int lid = S_ISDIR(status.st_mode) ? scaffold_make(0111) : file_make(NULL, 0, "", 0);
    attach_mount(lid, target, "");
}

/* In a writable mount the name has to stay, and only a cover keeps the workload from using it. */
static void hide_in_place(const char *path, const char *origin) {
    AUTO_CLOSE int present = tree_open(path, O_PATH | O_NOFOLLOW);
    if (present >= 0) {
        cover(present);
    } else {
        char location[PATH_MAX];
        put_tree(path, scaffold_make(0111), origin, location);
    }
}

void hide(const char *path, const char *origin, char location[PATH_MAX]) {
    char followed[PATH_MAX];
    (void)snprintf(followed, sizeof followed, "%s", path);
    AUTO_SPOT spot;
    const char *rest = find_gap(followed, origin, &spot);
    join(location, spot.parent_path, rest - strlen(spot.name), origin);
    struct stat status;
    bool exists = !*rest && fstatat(spot.parent, spot.name, &status,
                                    AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0;
    if (!exists && spot.ground == GROUND_HOST) {
        fail(
            "create it, or make the mount read-only or an overlay",
            "cannot hide %s: the host engine needs a hidden path in a writable host mount to exist "
            "(%s)",
            path, origin);
    }
    bool is_full_scaffold = exists && S_ISDIR(status.st_mode) && is_in_staging_root(&status);
    if (is_full_scaffold || (exists && (!*spot.name || spot.ground == GROUND_PROC)) ||
        spot.ground == GROUND_HOST || spot.ground == GROUND_PRIVATE) {
        hide_in_place(path, origin);
    } else {
        vacate(&spot); /* also where it is missing, since the host may yet create it */
    }
}
