#include "host/mount_table.h"

#include "lib/service/service.h"
#include "lib/service/shared_files.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static char (*locations)[PATH_MAX];

static size_t size_of_table(void) {
    return (plan->mount_count + 1) * sizeof *locations;
}

int mount_table_create(void) {
    int fd = shared_file_create("liteshield-mount-table", size_of_table());
    mount_table_attach(fd);
    return fd;
}

void mount_table_attach(int fd) {
    locations = shared_file_map(fd, size_of_table());
}

void mount_table_set(const struct plan_mount *mount, const char *path) {
    (void)snprintf(locations[mount - plan->mounts], sizeof *locations, "%s", path);
}

const char *mount_location(const struct plan_mount *mount) {
    const char *location = locations[mount - plan->mounts];
    return *location ? location : NULL;
}

const struct plan_mount *mount_holding(const char *path) {
    const struct plan_mount *holder = NULL;
    for (size_t i = 0; i < plan->mount_count; i++) {
        /* Of two that hold the path, the later is the inner one or has covered it. */
        if (*locations[i] && path_is_within(path, locations[i])) {
            holder = &plan->mounts[i];
        }
    }
    return holder;
}
