#include "host/places.h"

#include "lib/service/service.h"
#include "lib/service/shared_files.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

static char (*places)[PATH_MAX];

static size_t size_of_places(void) {
    return (plan->mount_count + 1) * sizeof *places;
}

int places_create(void) {
    int fd = shared_file_create("liteshield-places", size_of_places());
    places_attach(fd);
    return fd;
}

void places_attach(int fd) {
    places = shared_file_map(fd, size_of_places());
}

void place_set(const struct plan_mount *mount, const char *path) {
    (void)snprintf(places[mount - plan->mounts], sizeof *places, "%s", path);
}

const char *place_of(const struct plan_mount *mount) {
    const char *place = places[mount - plan->mounts];
    return *place ? place : NULL;
}

const struct plan_mount *mount_holding(const char *path) {
    const struct plan_mount *holder = NULL;
    for (size_t i = 0; i < plan->mount_count; i++) {
        /* Of two that hold the path, the later is the inner one or has covered it. */
        if (*places[i] && path_is_within(path, places[i])) {
            holder = &plan->mounts[i];
        }
    }
    return holder;
}
