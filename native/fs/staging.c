#include "fs/staging.h"

#include "fs/single_files.h"
#include "fs/sys.h"
#include "fs/volumes.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/resolve.h"
#include "lib/mounts/sources.h"
#include "lib/mounts/spares.h"
#include "lib/service/service.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum {
    PROCFS_BLOCK_SIZE = 1024
};

static int root = -1;
static int procfs = -1;
static struct host_survey host;
static time_t start_time;

/* The kernel's names for the roots of the mounts, as they were at the start. */
static struct known_root {
    const char *path;
    const struct plan_mount *spec;
} * known_roots;
static size_t known_root_count;

int staging_root(void) {
    return root;
}

time_t staging_start_time(void) {
    return start_time;
}

bool staging_is_host_procfs(const struct place *place) {
    const struct file_status *status = &place->status;
    if (place->mount->backend != &host_backend) {
        return false;
    }
    for (size_t i = 0; i < host.procfs_count; i++) {
        if (host.procfs_devices[i] == makedev(status->device_major, status->device_minor)) {
            return true;
        }
    }
    /* Without a namespace, we also see what the host has mounted since. */
    return !layers.has_namespaces && status->device_major == 0 && status->blocks == 0 &&
           status->block_size == PROCFS_BLOCK_SIZE;
}

const struct plan_mount *staging_find(const char *path, const char **rest) {
    const struct plan_mount *found = NULL;
    for (const struct known_root *each = known_roots; each < known_roots + known_root_count;
         each++) {
        const char *end = path + strlen(each->path);
        if (strncmp(path, each->path, strlen(each->path)) == 0 && strchr("/ ", *end) &&
            (!found || end > *rest)) {
            found = each->spec;
            *rest = end;
        }
    }
    return found;
}

static void note_root(const struct mount *mount) {
    char path[PATH_MAX];
    if (procfs >= 0 && mount->fd >= 0 && mount->spec && host_find_root(mount, path) >= 0) {
        known_roots = must_grow(known_roots, known_root_count, sizeof *known_roots);
        known_roots[known_root_count++] = (struct known_root){must_copy(path), mount->spec};
    }
}

static void name_mount(struct mount *mount) {
    static uint32_t count;
    mount->fd = -1;
    mount->number = count++;
    (void)snprintf(mount->staged_name, sizeof mount->staged_name, "%u", mount->number);
}

static void attach(const char *name, int tree, bool directory) {
    must(make_mount_point(root, name, directory), "create a mount point");
    attach_mount(tree, root, name);
}

static void give_root(struct mount *mount, int tree) {
    mount->fd = tree;
    if (layers.has_namespaces) {
        attach(mount->staged_name, tree, !mount->is_file);
    }
}

static void stage_host(struct mount *mount, const struct source *source) {
    mount->cacheable = source->cacheable;
    mount->is_file = !source->directory;
    mount->is_remote = source->real_path && sources_may_be_remote(&host, source->real_path);
    if (source->link_target) {
        mount->is_file = false;
        mount->backend = &made_up_backend;
        mount->link_target = source->link_target;
    } else if (source->tree >= 0) {
        give_root(mount, source->tree);
    } else {
        mount->backend = NULL;
    }
}

/* It takes the lower layer's place for requests that ask for it: see tree_locate. */
static void stage_upper(struct mount *lower, int tree) {
    struct mount *upper = must_allocate(1, sizeof *upper);
    *upper = (struct mount){.backend = &host_backend,
                            .spec = lower->spec,
                            .number = lower->number,
                            .writable = true,
                            .is_private = true,
                            .is_upper = true,
                            .direct = true};
    (void)snprintf(upper->staged_name, sizeof upper->staged_name, "%uu", lower->number);
    give_root(upper, tree);
    note_root(upper);
    lower->upper = upper;
}

static void stage_tmpfs(struct mount *mount) {
    if (mount->is_private) {
        mount->backend = &made_up_backend;
    } else if (layers.has_namespaces) {
        give_root(mount, make_tmpfs("1777", mount->spec->size));
    } else {
        give_root(mount, sources_open_scratch(mount->spec));
    }
}

/* A descriptor that could write to it would keep our root from becoming read-only. */
static void stage_view(struct mount *mount) {
    static const char action[] = "write a view";
    AUTO_CLOSE int fd = layers.has_namespaces
                            ? openat(root, mount->staged_name, O_WRONLY | O_CREAT | O_EXCL, 0644)
                            : memfd_create("liteshield-view", 0);
    must(fd < 0 ? -1 : fchmod(fd, 0644), action);
    for (size_t done = 0; done < mount->spec->data_size;) {
        done += (size_t)must(write(fd, mount->spec->data + done, mount->spec->data_size - done),
                             action);
    }
    mount->fd = (int)must(host_reopen(fd, O_PATH), action);
    mount->cacheable = mount->is_file = true;
}

static void choose_backend(struct mount *mount) {
    static const struct backend *const backends[MOUNT_TYPE_COUNT] = {
        [MOUNT_HOST] = &host_backend,    [MOUNT_TMPFS] = &host_backend,
        [MOUNT_VIEW] = &host_backend,    [MOUNT_PROC] = &proc_backend,
        [MOUNT_DEV] = &made_up_backend,  [MOUNT_HIDDEN] = &hidden_backend,
        [MOUNT_OVERLAY] = &host_backend, [MOUNT_IMAGE] = &host_backend,
        [MOUNT_EXT2] = &unread_backend,  [MOUNT_PLUGIN] = &unread_backend,
        [MOUNT_SYS] = &sys_backend,
    };
    mount->backend = backends[mount->spec->type];
    mount->is_private = plan_keeps_private(plan, mount->spec);
    /* A volume or a plugin becomes writable as it is loaded. */
    mount->writable = mount->spec->writable && !is_stored(mount) && !mount->is_private;
    mount->direct = mount->backend == &host_backend && !mount->spec->delegated;
    if (mount->spec->type == MOUNT_PROC) {
        mount->fd = procfs;
    }
}

static void stage(struct mount *mount, const struct source *source) {
    name_mount(mount);
    choose_backend(mount);
    mount->source = source->real_path;
    if (mount->spec->type == MOUNT_HOST || mount_is_layered(mount->spec)) {
        stage_host(mount, source);
    } else if (mount->spec->type == MOUNT_TMPFS) {
        stage_tmpfs(mount);
    } else if (mount->spec->type == MOUNT_VIEW) {
        stage_view(mount);
    }
    note_root(mount);
    if (source->upper >= 0) {
        stage_upper(mount, source->upper);
    }
}

static int copy_own_descriptors(void) {
    return (int)must(open_tree(AT_FDCWD, "/proc/self/fd", OPEN_TREE_CLONE), "bind /proc/self/fd");
}

static void begin(int own_procfs) {
    procfs = own_procfs;
    start_time = time(NULL);
    host = sources_survey_host();
}

/* It has "fd" too, and nothing else that we look for there. */
static void use_own_process_as_root(void) {
    root = (int)must(open("/proc/self", O_PATH | O_DIRECTORY), "open /proc/self");
    must(fchdir(root), "enter /proc/self");
}

static void make_own_root(void) {
    AUTO_CLOSE int own_descriptors = copy_own_descriptors();
    root = make_tmpfs("0755", 0);
    enter_root(root);
    attach("fd", own_descriptors, true);
    if (procfs >= 0) {
        attach("proc", procfs, true);
    }
}

struct mount *staging_enter(int own_procfs) {
    volumes_open();
    struct source *sources = sources_open();
    begin(own_procfs);
    if (layers.has_namespaces) {
        single_files_open_folders(sources);
        make_own_root();
    } else {
        use_own_process_as_root();
    }
    struct mount *mounts = must_allocate(plan->mount_count, sizeof *mounts);
    for (size_t i = 0; i < plan->mount_count; i++) {
        mounts[i].spec = &plan->mounts[i];
        stage(&mounts[i], &sources[i]);
    }
    return mounts;
}

struct mount *staging_add_scaffold(void) {
    struct mount *mount = must_allocate(1, sizeof *mount);
    *mount = (struct mount){.backend = &made_up_backend, .cacheable = true};
    name_mount(mount);
    return mount;
}

static void replace_mount(const char *name, int tree) {
    must(umount2(name, MNT_DETACH | UMOUNT_NOFOLLOW), "leave the workload's processes");
    attach_mount(tree, root, name);
}

void staging_join(int own_procfs) {
    begin(own_procfs);
    if (!layers.has_namespaces) {
        close(plan->join.namespace_fd);
        use_own_process_as_root();
        return;
    }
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

bool staging_passes_root(const struct mount *mount) {
    if (layers.has_namespaces || mount->backend != &host_backend) {
        return false;
    }
    for (size_t i = 0; i < plan->secret_count; i++) {
        if (strcmp(plan->secrets[i].path, mount->spec->path) == 0) {
            return true;
        }
    }
    return !mount->is_file && !mount->cacheable;
}

/* Single files go by their names anyway, and a cached folder is one that nobody replaces. */
static int open_workloads_root(const struct mount *mount, const struct plan_placement *placement) {
    int fd;
    if (layers.has_namespaces) {
        fd = openat(root, mount->staged_name, O_PATH | O_NOFOLLOW);
    } else if (placement->has_root_fd) {
        fd = placement->root_fd;
    } else {
        fd = open_without_links(mount->source, O_PATH);
    }
    if (fd < 0) {
        fail("restart the workload", "cannot mount %s again: %s (%s)", mount->spec->path,
             strerror(errno), mount->spec->origin);
    }
    return fd;
}

static void adopt_root(struct mount *mount, const struct plan_placement *placement) {
    if (mount->spec->type == MOUNT_VIEW && !layers.has_namespaces && !placement->has_root_fd) {
        stage_view(mount);
        return;
    }
    struct stat status;
    mount->fd = open_workloads_root(mount, placement);
    must(fstat(mount->fd, &status), "look at a mount");
    mount->is_file = !S_ISDIR(status.st_mode);
}

void staging_adopt(struct mount *mount, const struct plan_placement *placement) {
    mount->fd = -1;
    mount->backend = &made_up_backend;
    mount->number = (uint32_t)strtoul(placement->staged_name, NULL, 10);
    (void)snprintf(mount->staged_name, sizeof mount->staged_name, "%s", placement->staged_name);
    mount->cacheable = placement->cacheable;
    mount->source = *placement->source ? placement->source : NULL;
    mount->link_target = *placement->link_target ? placement->link_target : NULL;
    if (mount->spec && !mount->link_target) {
        choose_backend(mount);
        mount->is_remote =
            mount->spec->type == MOUNT_HOST && sources_may_be_remote(&host, mount->spec->data);
        if (mount->backend == &host_backend) {
            adopt_root(mount, placement);
        }
    }
    note_root(mount);
}

void staging_seal(void) {
    if (!layers.has_namespaces || plan->join.is_set) {
        return;
    }
    if (plan->manager.is_set) {
        must(make_mount_point(root, SPARE_DIRECTORY, true), "create a mount point");
        must(make_mount_point(root, SPARE_FILE, false), "create a mount point");
    }
    make_mount_read_only(root);
}
