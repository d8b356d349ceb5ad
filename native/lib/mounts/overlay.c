#include "lib/mounts/overlay.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/discards.h"
#include "lib/mounts/resolve.h"
#include "lib/mounts/sources.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SPELLING_SIZE = 64
};

/* By descriptor, because the kernel would split a path at commas and colons. */
static void spell(char path[SPELLING_SIZE], int directory, const char *below) {
    (void)snprintf(path, SPELLING_SIZE, "/proc/self/fd/%d%s", directory, below);
}

static void set_layer(int context, const char *key, int directory, const char *below) {
    char path[SPELLING_SIZE];
    spell(path, directory, below);
    must(fsconfig(context, FSCONFIG_SET_STRING, key, path, 0), "give an overlay its layers");
}

/* Before Linux 6.15 a layer has to be attached. On top of our root, no path leads to it. */
static int open_memory(const struct plan_mount *spec) {
    int store = spec->changes ? make_tmpfs("0700", spec->size) : discards_open_store(spec);
    attach_mount(store, AT_FDCWD, "/");
    must(mkdirat(store, "upper", 0700), "create an overlay's upper layer");
    must(mkdirat(store, "work", 0700), "create an overlay's work directory");
    return store;
}

static void detach_memory(int store) {
    char path[SPELLING_SIZE];
    spell(path, store, "");
    must(umount2(path, MNT_DETACH), "detach an overlay's memory");
}

/* The lock stays open for as long as the service lives, and tells `changes` to wait. */
static int open_changes(const struct plan_mount *spec) {
    int store = open(spec->changes, O_PATH | O_DIRECTORY);
    int lock = store < 0 ? -1 : openat(store, "lock", O_RDONLY | O_NOFOLLOW);
    if (lock < 0 || flock(lock, LOCK_EX) < 0) {
        fail(NULL, "cannot keep changes in %s: %s", spec->changes, strerror(errno));
    }
    return store;
}

/* The overlay's root is the upper layer's, so that has to look like the source. */
static void imitate_source(int store, const struct stat *source) {
    bool owner_is_set = fchownat(store, "upper", source->st_uid, source->st_gid, 0) == 0;
    must(owner_is_set || geteuid() != 0 || errno == EINVAL ? 0 : -1, "set an overlay's owner");
    const struct timespec times[2] = {source->st_atim, source->st_mtim};
    must(fchmodat(store, "upper", source->st_mode & 07777, 0), "set an overlay's mode");
    must(utimensat(store, "upper", times, 0), "set an overlay's times");
}

static int mount_layers(const struct plan_mount *spec, int lower, int store) {
    AUTO_CLOSE int context = fsopen("overlay", FSOPEN_CLOEXEC);
    if (context < 0) {
        fail("load the kernel's module with `modprobe overlay`",
             "cannot create an overlay: %s (%s)", strerror(errno), spec->origin);
    }
    set_layer(context, "lowerdir", lower, "");
    set_layer(context, "upperdir", store, "/upper");
    set_layer(context, "workdir", store, "/work");
    /* This also rules out redirects and metadata-only copies, which `changes` does not read. */
    must(fsconfig(context, FSCONFIG_SET_FLAG, "userxattr", NULL, 0), "configure an overlay");
    /* One device number for all files, as programs expect of one mount. */
    must(fsconfig(context, FSCONFIG_SET_STRING, "xino", "on", 0), "configure an overlay");
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0) {
        fail("the source must have no other mounts inside it, and lie on at most one overlay",
             "cannot lay an overlay over %s: %s (%s)", spec->data, strerror(errno), spec->origin);
    }
    return (int)must(fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV),
                     "mount an overlay");
}

static int open_lower(const struct plan_mount *spec, const char *real_path, struct stat *source) {
    int lower = open_without_links(real_path, O_RDONLY | O_DIRECTORY);
    if (lower < 0 || fstat(lower, source) < 0) {
        fail(errno == ENOTDIR ? "give the folder that holds it" : NULL,
             "cannot lay an overlay over %s: %s (%s)", spec->data, strerror(errno), spec->origin);
    }
    return lower;
}

/* Only a tmpfs can be held to a size, and the saver writes that out afterwards. */
static bool is_on_disk(const struct plan_mount *spec) {
    return spec->changes && (!spec->size || plan->saver_fd < 0);
}

static bool is_resumed(const struct plan_mount *spec) {
    AUTO_CLOSE int store = spec->changes ? open(spec->changes, O_PATH | O_DIRECTORY) : -1;
    return store >= 0 && faccessat(store, "resumed", F_OK, 0) == 0;
}

/* It answers with one byte, or with what went wrong. */
static void wait_until_saver_has_filled(const struct plan_mount *spec) {
    char answer[PATH_MAX] = "";
    if (read(plan->saver_fd, answer, sizeof answer - 1) != 1) {
        fail(NULL, "cannot resume the changes to %s: %s (%s)", spec->path, answer, spec->origin);
    }
}

static int open_store(const struct plan_mount *spec, const struct stat *source) {
    int store = is_on_disk(spec) ? open_changes(spec) : open_memory(spec);
    bool resumes = is_resumed(spec);
    if (!resumes) {
        imitate_source(store, source);
    }
    if (spec->changes && !is_on_disk(spec)) {
        send_descriptor(plan->saver_fd, store);
        if (resumes) {
            wait_until_saver_has_filled(spec);
        }
    }
    return store;
}

static void finish_store(const struct plan_mount *spec, int store) {
    if (!is_on_disk(spec)) {
        detach_memory(store);
    }
}

int overlay_make(const struct plan_mount *spec, const char *real_path) {
    struct stat source;
    AUTO_CLOSE int lower = open_lower(spec, real_path, &source);
    /* Linux copies no file up whose owner the user namespace lacks. */
    if (spec->type == MOUNT_IMAGE && geteuid() != 0 && source.st_uid != geteuid()) {
        fail("give the bundle to the user who runs it, with `chown -R`",
             "cannot make the image writable: %s belongs to another user (%s)", spec->data,
             spec->origin);
    }
    AUTO_CLOSE int store = open_store(spec, &source);
    int tree = mount_layers(spec, lower, store);
    if (is_on_disk(spec)) {
        /* The kernel gives it no permissions, which would keep its owner from deleting it. */
        must(fchmodat(store, "work/work", 0700, 0), "open up an overlay's work directory");
    }
    finish_store(spec, store);
    return tree;
}

int overlay_make_upper(const struct plan_mount *spec, const char *real_path) {
    struct stat source;
    close(open_lower(spec, real_path, &source));
    if (!spec->changes) {
        return -1;
    }
    AUTO_CLOSE int store = open_store(spec, &source);
    AUTO_CLOSE int upper = openat(store, "upper", O_PATH | O_DIRECTORY | O_NOFOLLOW);
    int tree =
        (int)must(upper < 0 ? -1 : sources_take_tree(upper, true), "open an overlay's upper layer");
    finish_store(spec, store);
    return tree;
}
