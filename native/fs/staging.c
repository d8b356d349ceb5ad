#include "fs/staging.h"

#include "fs/single_files.h"
#include "fs/volumes.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/sources.h"
#include "lib/mounts/spares.h"
#include "lib/service/service.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static int root = -1;
static struct host_survey host;

int staging_root(void) {
    return root;
}

bool staging_is_host_procfs(const struct file_status *status) {
    for (size_t i = 0; i < host.procfs_count; i++) {
        if (host.procfs_devices[i] == makedev(status->device_major, status->device_minor)) {
            return true;
        }
    }
    return false;
}

/* The plan's mounts are the first to be named, in its order. */
const struct plan_mount *staging_find(const char *path, char **rest) {
    unsigned long index = strtoul(path, rest, 10);
    *rest += *rest > path && **rest == 'u' ? 1 : 0; /* an upper layer */
    return *rest > path && index < plan->mount_count ? &plan->mounts[index] : NULL;
}

static void make_file(const char *name, const char *content, size_t size) {
    AUTO_CLOSE int fd = (int)must(openat(root, name, O_WRONLY | O_CREAT | O_EXCL, 0644),
                                  "create a file for a mount");
    while (size > 0) {
        size_t written = (size_t)must(write(fd, content, size), "write a view");
        content += written;
        size -= written;
    }
}

static void make_entry(const char *name, bool directory) {
    if (directory) {
        must(mkdirat(root, name, 0755), "create a directory for a mount");
    } else {
        make_file(name, "", 0);
    }
}

static void name_mount(struct mount *mount) {
    static unsigned count;
    (void)snprintf(mount->staged_name, sizeof mount->staged_name, "%u", count++);
}

static void attach(const char *name, int tree, bool directory) {
    make_entry(name, directory);
    attach_mount(tree, root, name);
}

static void stage_host(struct mount *mount, const struct source *source) {
    mount->cacheable = source->cacheable;
    mount->is_link = source->link_target != NULL;
    mount->is_file = !source->directory;
    mount->is_remote = source->real_path && sources_may_be_remote(&host, source->real_path);
    if (source->link_target) {
        must(symlinkat(source->link_target, root, mount->staged_name), "create a link for a mount");
    } else if (source->tree >= 0) {
        attach(mount->staged_name, source->tree, source->directory);
        close(source->tree);
    } else {
        mount->backend = NULL;
    }
}

/* It takes the lower layer's place for requests that ask for it: see tree_locate. */
static void stage_upper(struct mount *lower, int tree) {
    struct mount *upper = must_allocate(1, sizeof *upper);
    *upper = (struct mount){.backend = &host_backend,
                            .spec = lower->spec,
                            .writable = true,
                            .is_private = true,
                            .is_upper = true,
                            .direct = true};
    (void)snprintf(upper->staged_name, sizeof upper->staged_name, "%zuu",
                   (size_t)(lower->spec - plan->mounts));
    attach_at_new_name(tree, root, upper->staged_name);
    lower->upper = upper;
}

static void stage_tmpfs(struct mount *mount) {
    AUTO_CLOSE int tree = make_tmpfs("1777", mount->spec->size);
    attach(mount->staged_name, tree, true);
}

static void choose_backend(struct mount *mount) {
    static const struct backend *const backends[MOUNT_TYPE_COUNT] = {
        [MOUNT_HOST] = &host_backend,    [MOUNT_TMPFS] = &host_backend,
        [MOUNT_VIEW] = &host_backend,    [MOUNT_PROC] = &proc_backend,
        [MOUNT_DEV] = &host_backend,     [MOUNT_HIDDEN] = &hidden_backend,
        [MOUNT_OVERLAY] = &host_backend, [MOUNT_IMAGE] = &host_backend,
        [MOUNT_EXT2] = &unread_backend,  [MOUNT_PLUGIN] = &unread_backend,
    };
    mount->backend = backends[mount->spec->type];
    mount->is_private = plan_keeps_private(plan, mount->spec);
    /* A volume or a plugin becomes writable as it is loaded. */
    mount->writable = mount->spec->writable && !is_stored(mount) && !mount->is_private;
    mount->direct = mount->backend == &host_backend && !mount->spec->delegated;
}

static void stage(struct mount *mount, const struct source *source, int procfs) {
    name_mount(mount);
    choose_backend(mount);
    mount->source = source->real_path;
    switch (mount->spec->type) {
    case MOUNT_HOST:
    case MOUNT_OVERLAY:
    case MOUNT_IMAGE:
        stage_host(mount, source);
        if (source->upper >= 0) {
            stage_upper(mount, source->upper);
        }
        break;
    case MOUNT_TMPFS:
    case MOUNT_DEV:
        if (mount->is_private) {
            make_entry(mount->staged_name, true);
        } else {
            stage_tmpfs(mount);
        }
        break;
    case MOUNT_VIEW:
        make_file(mount->staged_name, mount->spec->data, mount->spec->data_size);
        mount->cacheable = mount->is_file = true;
        break;
    case MOUNT_PROC:
        (void)strcpy(mount->staged_name, "proc");
        if (faccessat(root, "proc", F_OK, 0) < 0) {
            attach("proc", procfs, true);
        }
        break;
    default:
        break;
    }
}

static int copy_own_descriptors(void) {
    return (int)must(open_tree(AT_FDCWD, "/proc/self/fd", OPEN_TREE_CLONE), "bind /proc/self/fd");
}

static void replace_mount(const char *name, int tree) {
    must(umount2(name, MNT_DETACH | UMOUNT_NOFOLLOW), "leave the workload's processes");
    attach_mount(tree, root, name);
}

void staging_join(int procfs) {
    host = sources_survey_host();
    AUTO_CLOSE int own_descriptors = copy_own_descriptors();
    must(setns(plan->join.namespace_fd, CLONE_NEWNS), "enter the workload's mounts");
    close(plan->join.namespace_fd);
    must(unshare(CLONE_NEWNS), "copy the workload's mounts");
    root = (int)must(open("/", O_PATH | O_DIRECTORY), "open the workload's mounts");
    replace_mount("fd", own_descriptors);
    if (procfs >= 0) {
        replace_mount("proc", procfs);
    }
}

void staging_adopt(struct mount *mount, const struct plan_placement *placement) {
    mount->backend = &host_backend;
    if (mount->spec) {
        choose_backend(mount);
        mount->is_remote =
            mount->spec->type == MOUNT_HOST && sources_may_be_remote(&host, mount->spec->data);
    }
    mount->cacheable = placement->cacheable;
    mount->source = *placement->source ? placement->source : NULL;
    (void)snprintf(mount->staged_name, sizeof mount->staged_name, "%s", placement->staged_name);
    struct stat status;
    if (fstatat(root, mount->staged_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        mount->is_link = S_ISLNK(status.st_mode);
        mount->is_file = !S_ISDIR(status.st_mode);
    }
}

struct mount *staging_enter(int procfs) {
    volumes_open();
    struct source *sources = sources_open();
    single_files_open_folders(sources);
    host = sources_survey_host();
    AUTO_CLOSE int own_descriptors = copy_own_descriptors();

    root = make_tmpfs("0755", 0);
    enter_root(root);
    attach("fd", own_descriptors, true);
    struct mount *mounts = must_allocate(plan->mount_count, sizeof *mounts);
    for (size_t i = 0; i < plan->mount_count; i++) {
        mounts[i].spec = &plan->mounts[i];
        stage(&mounts[i], &sources[i], procfs);
    }
    return mounts;
}

struct mount *staging_add_scaffold(void) {
    struct mount *mount = must_allocate(1, sizeof *mount);
    *mount = (struct mount){.backend = &host_backend, .cacheable = true};
    name_mount(mount);
    make_entry(mount->staged_name, true);
    return mount;
}

void staging_mask(const struct place *place) {
    struct mount mask;
    name_mount(&mask);
    make_entry(mask.staged_name, S_ISDIR(place->status.mode));
    AUTO_CLOSE int tree =
        (int)must(open_tree(root, mask.staged_name, OPEN_TREE_CLONE), "mask a file");
    make_mount_read_only(tree);
    AUTO_CLOSE int target = (int)must(host_pin(place), "mask a file");
    attach_mount(tree, target, "");
}

void staging_seal(void) {
    if (plan->manager.is_set) {
        make_entry(SPARE_DIRECTORY, true);
        make_entry(SPARE_FILE, false);
    }
    make_mount_read_only(root);
}
