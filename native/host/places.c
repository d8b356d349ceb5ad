#include "host/places.h"

#include "lib/confine/fail.h"
#include "lib/service/service.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static char (*places)[PATH_MAX];

void places_create(void) {
    places = mmap(NULL, (plan->mount_count + 1) * sizeof *places, PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(places == MAP_FAILED ? -1 : 0, "share the list of mounts");
}

void place_set(const struct plan_mount *mount, const char *path) {
    (void)snprintf(places[mount - plan->mounts], sizeof *places, "%s", path);
}

const char *place_of(const struct plan_mount *mount) {
    const char *place = places[mount - plan->mounts];
    return *place ? place : NULL;
}

bool path_is_within(const char *path, const char *directory) {
    size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    return strncmp(path, directory, length) == 0 && (path[length] == '/' || path[length] == '\0');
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
