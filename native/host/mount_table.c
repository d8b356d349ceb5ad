#include "host/mount_table.h"

#include "lib/confine/fail.h"
#include "lib/service/service.h"
#include "lib/service/shared_files.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* The paths are packed, because each page that is touched slows the start. */
static size_t *offsets; /* for each mount, of its path in `paths` */
static char *paths;     /* It starts with an empty one. */

static size_t size_of_table(void) {
    return plan->mount_count * (sizeof *offsets + PATH_MAX) + 1;
}

int mount_table_create(void) {
    int fd = shared_file_create("liteshield-mount-table", size_of_table());
    mount_table_attach(fd);
    return fd;
}

void mount_table_attach(int fd) {
    offsets = shared_file_map(fd, size_of_table());
    paths = (char *)(offsets + plan->mount_count);
}

void mount_table_set(const struct plan_mount *mount, const char *path) {
    static size_t used = 1;
    if (used > (plan->mount_count - 1) * PATH_MAX + 1) {
        fail(NULL, "the mount table has no room for %s", mount->path);
    }
    offsets[mount - plan->mounts] = used;
    (void)snprintf(paths + used, PATH_MAX, "%s", path);
    used += strlen(paths + used) + 1;
}

const char *mount_location(const struct plan_mount *mount) {
    const char *location = paths + offsets[mount - plan->mounts];
    return *location ? location : NULL;
}

const struct plan_mount *mount_holding(const char *path) {
    const struct plan_mount *holder = NULL;
    for (size_t i = 0; i < plan->mount_count; i++) {
        /* Of two that hold the path, the later is the inner one or has covered it. */
        const char *location = mount_location(&plan->mounts[i]);
        if (location && path_is_within(path, location)) {
            holder = &plan->mounts[i];
        }
    }
    return holder;
}
