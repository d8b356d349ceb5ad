#include "host/init/tree.h"

#include "host/init/devices.h"
#include "host/init/mount_points.h"
#include "host/init/procfs.h"
#include "host/init/staging.h"
#include "host/mount_table.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/resolve.h"
#include "lib/mounts/sources.h"
#include "lib/mounts/sysfs.h"
#include "lib/mounts/system_links.h"
#include "lib/service/service.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

enum {
    VIEW_NAME_SIZE = 32
};

/* A manager reads a secret back by this name. */
static void name_view(const struct plan_mount *mount, char name[VIEW_NAME_SIZE]) {
    (void)snprintf(name, VIEW_NAME_SIZE, "view-%td", mount - plan->mounts);
}

static int make_sysfs(void) {
    int tree = make_tmpfs("0755", 0);
    struct sysfs sysfs = sysfs_describe();
    for (size_t i = 1; i < sysfs.count; i++) {
        const char *path = sysfs.entries[i].path + 1;
        const char *text = sysfs.entries[i].text;
        if (!text) {
            must(mkdirat(tree, path, 0755), "make /sys");
            must(fchmodat(tree, path, 0755, 0), "make /sys");
            continue;
        }
        AUTO_CLOSE int fd = (int)must(openat(tree, path, O_WRONLY | O_CREAT, 0444), "make /sys");
        must(fchmod(fd, 0444), "make /sys");
        must(write(fd, text, strlen(text)), "make /sys");
    }
    make_mount_read_only(tree);
    return tree;
}

static int make_tree(const struct plan_mount *mount, const struct source *source) {
    char name[VIEW_NAME_SIZE];
    switch (mount->type) {
    case MOUNT_TMPFS:
        return make_tmpfs("1777", mount->size);
    case MOUNT_VIEW:
        name_view(mount, name);
        return file_make(name, 0644, mount->data, mount->data_size);
    case MOUNT_PROC:
        return procfs_copy_for(mount);
    case MOUNT_SYS:
        return make_sysfs();
    case MOUNT_DEV:
        return devices_make();
    default:
        return source->tree;
    }
}

static void add_mount(const struct plan_mount *mount, const struct source *source) {
    char location[PATH_MAX] = "";
    int tree = make_tree(mount, source);
    if (mount->type == MOUNT_HIDDEN) {
        hide(mount->path, mount->origin, location);
    } else if (source->link_target) {
        put_link(mount->path, source->link_target, mount->origin, location);
    } else if (tree >= 0) {
        put_tree(mount->path, tree, mount->origin, location);
    }
    mount_table_set(mount, location);
    if (mount->type == MOUNT_HOST && tree >= 0) {
        procfs_cover_hosts(mount, source->real_path);
    }
}

static void add_system_links(void) {
    for (const struct system_link *link = system_links; link < system_links + SYSTEM_LINK_COUNT;
         link++) {
        char location[PATH_MAX];
        if (system_link_fits(plan, link)) {
            put_link(link->path, link->target, link->path, location);
        }
    }
}

/* Or else the workload could move a mount aside, and put files of its own in its place. */
static void pin_directories_above(const char *location) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s", location);
    for (char *slash; (slash = strrchr(path, '/')) != path;) {
        *slash = '\0';
        const struct plan_mount *holder = mount_holding(path);
        if (holder && holder->writable && !holder->audited &&
            strcmp(mount_location(holder), path) != 0) {
            AUTO_CLOSE int directory = tree_open(path, O_PATH | O_DIRECTORY);
            directory_pin((int)must(directory, "keep a mount in its place"));
        }
    }
}

/* The kernel's mount stays on the file, and nothing here can tell when the host replaces that. */
static void note_single_file(const struct plan_mount *mount, const struct source *source) {
    if (mount->type != MOUNT_HOST || !mount->writable || mount->audited || mount->sockets ||
        source->tree < 0 || source->directory || plan->container.is_set) {
        return;
    }
    char text[2 * PATH_MAX];
    (void)snprintf(text, sizeof text,
                   "if the host replaces %s, later writes to %s will be lost; to keep them, mount "
                   "its folder (%s)",
                   mount->data, mount->path, mount->origin);
    print_message("note", text, NULL);
}

int tree_enter(int procfs, bool is_joinable) {
    const struct source *sources = sources_open();
    procfs_list_hosts();
    devices_open();
    int staging = staging_enter(procfs, is_joinable);
    procfs_mask("/proc");
    for (size_t i = 0; i < plan->mount_count; i++) {
        note_single_file(&plan->mounts[i], &sources[i]);
        add_mount(&plan->mounts[i], &sources[i]);
    }
    add_system_links();
    close(directory_ensure(plan->workdir, "workdir"));
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (mount_location(&plan->mounts[i])) {
            pin_directories_above(mount_location(&plan->mounts[i]));
        }
    }
    staging_leave();
    return staging;
}

/* Nothing is looked up through a link: the workload may have changed where those lead. */
static void replace_procfs(const struct plan_mount *mount, int tree) {
    AUTO_CLOSE int target =
        (int)must(open_without_links(mount_location(mount), O_PATH), "find the workload's /proc");
    attach_mount(tree, target, "");
    close(tree);
}

void tree_join(int procfs) {
    for (size_t i = 0; i < plan->join.placement_count; i++) {
        const struct plan_mount *mount = plan_mount_at(plan, plan->join.placements[i].path);
        if (!mount) {
            fail(NULL, "the plan lacks the workload's mount at %s", plan->join.placements[i].path);
        }
        mount_table_set(mount, plan->join.placements[i].place);
    }
    staging_enter(procfs, false);
    procfs_mask("/proc");
    int *trees = must_allocate(plan->mount_count, sizeof *trees);
    for (size_t i = 0; i < plan->mount_count; i++) {
        trees[i] = plan->mounts[i].type == MOUNT_PROC ? procfs_copy_for(&plan->mounts[i]) : -1;
    }
    staging_leave();
    must(setns(plan->join.namespace_fd, CLONE_NEWNS), "enter the workload's mounts");
    must(unshare(CLONE_NEWNS), "copy the workload's mounts");
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (trees[i] >= 0) {
            replace_procfs(&plan->mounts[i], trees[i]);
        }
    }
}

void tree_hand_over(int staging) {
    AUTO_CLOSE int namespace =
        (int)must(openat(staging, "proc/self/ns/mnt", O_RDONLY), "open the mount namespace");
    AUTO_CLOSE int layout = (int)must(memfd_create("liteshield-layout", 0), "describe the mounts");
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct plan_mount *mount = &plan->mounts[i];
        char name[VIEW_NAME_SIZE];
        name_view(mount, name);
        if (mount_location(mount)) {
            must(dprintf(layout, "%s%c%s%c%s%c%c%c%c", mount->path, 0, name, 0,
                         mount_location(mount), 0, 0, 0, 0),
                 "describe the mounts");
        }
    }
    send_descriptor(plan->manager.fs_fd, namespace);
    send_descriptor(plan->manager.fs_fd, staging);
    send_descriptor(plan->manager.fs_fd, layout);
}
