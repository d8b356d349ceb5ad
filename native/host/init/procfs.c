#include "host/init/procfs.h"

#include "host/init/mount_points.h"
#include "host/init/staging.h"
#include "host/init/sysctls.h"
#include "host/mount_table.h"
#include "ipc/paging_text.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/host_mounts.h"
#include "lib/service/service.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char *const shown[] = {
    ".",    "..",   "cpuinfo", "filesystems", "loadavg",     "meminfo", "mounts",  "net",
    "self", "stat", "sys",     "sysvipc",     "thread-self", "uptime",  "version",
};

static char **host_mount_points;
static size_t host_mount_count;

/* Read-only, because user 0 needs no capability to change the host's settings in it. */
int procfs_make_for_guest(void) {
    int procfs = make_procfs(NULL, 0);
    sysctls_apply(procfs);
    make_mount_read_only(procfs);
    return procfs;
}

static bool is_shown(const char *name) {
    for (size_t i = 0; i < sizeof shown / sizeof *shown; i++) {
        if (strcmp(name, shown[i]) == 0) {
            return true;
        }
    }
    return isdigit((unsigned char)name[0]);
}

/* Metrics agents fail if they cannot read these two. */
static const char *made_up_text(const char *name) {
    if (strcmp(name, "vmstat") == 0) {
        return PAGING_TEXT;
    }
    return strcmp(name, "diskstats") == 0 ? "" : NULL;
}

static void mask(int directory, const char *name) {
    AUTO_CLOSE int target =
        (int)must(openat(directory, name, O_PATH | O_NOFOLLOW), "cover a file in /proc");
    const char *text = made_up_text(name);
    if (text) {
        AUTO_CLOSE int file = file_make(NULL, 0444, text, strlen(text));
        attach_mount(file, target, "");
    } else {
        cover(target);
    }
}

void procfs_mask(const char *path) {
    if (!plan_has_mount(plan, MOUNT_PROC)) {
        return;
    }
    DIR *listing = opendir(path);
    if (!listing) {
        fail(NULL, "cannot list /proc: %s", strerror(errno));
    }
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (!is_shown(entry->d_name)) {
            mask(dirfd(listing), entry->d_name);
        }
    }
    closedir(listing);
}

int procfs_copy_for(const struct plan_mount *mount) {
    AUTO_CLOSE int copy =
        (int)must(open(staging_attach(tree_copy(AT_FDCWD, "/proc")), O_PATH), "copy /proc");
    AUTO_CLOSE int init = (int)must(openat(copy, "1", O_PATH), "cover init in /proc");
    cover(init);
    for (size_t i = 0; i < plan->mount_count && mount_location(mount); i++) {
        const struct plan_mount *inner = &plan->mounts[i];
        if (inner != mount && mount_location(inner) &&
            path_is_within(mount_location(inner), mount_location(mount))) {
            const char *below = mount_location(inner) + strlen(mount_location(mount));
            const char *relative = *below == '/' ? below + 1 : below;
            AUTO_CLOSE int target = openat(copy, relative, O_PATH | O_NOFOLLOW);
            if (target >= 0) {
                cover(target);
            }
        }
    }
    return tree_copy(copy, "");
}

void procfs_list_hosts(void) {
    FILE *list = host_mounts_open();
    for (struct host_mount mount; host_mounts_next(list, &mount);) {
        if (strcmp(mount.type, "proc") == 0) {
            host_mount_points = must_grow(host_mount_points, host_mount_count, sizeof(char *));
            host_mount_points[host_mount_count++] = must_copy(mount.point);
        }
    }
    (void)fclose(list);
}

void procfs_cover_hosts(const struct plan_mount *mount, const char *real_source) {
    for (size_t i = 0; i < host_mount_count; i++) {
        const char *point = host_mount_points[i];
        if (path_is_within(real_source, point)) {
            fail("use a mount of type proc", "cannot mount %s: it is the host's procfs (%s)",
                 mount->data, mount->origin);
        }
        if (path_is_within(point, real_source)) {
            char path[2 * PATH_MAX];
            (void)snprintf(path, sizeof path, "%s/%s", mount_location(mount),
                           point + strlen(real_source));
            AUTO_CLOSE int target = tree_open(path, O_PATH | O_NOFOLLOW);
            if (target >= 0) { /* or else something covers it already, or closes the way to it */
                cover(target);
            }
        }
    }
}
