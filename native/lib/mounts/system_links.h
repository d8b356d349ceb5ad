/*
 * The links by which programs know /run under its older names. They only ever fill a gap: a mount
 * at, above or beneath such a name keeps its place, so no link can lead one mount over another.
 */
#pragma once

#include "lib/mounts/paths.h"
#include "lib/plan/plan.h"

static const struct system_link {
    const char *path;
    const char *target;
} system_links[] = {
    {"/var/lock", "/run/lock"},
    {"/var/run", "/run"},
};

enum {
    SYSTEM_LINK_COUNT = sizeof system_links / sizeof *system_links
};

static inline bool system_link_fits(const struct plan *planned, const struct system_link *link) {
    for (size_t i = 0; i < planned->mount_count; i++) {
        const char *path = planned->mounts[i].path;
        if (path_is_within(path, link->path) || path_is_within(link->path, path)) {
            return false;
        }
    }
    const struct plan_mount *target = plan_mount_at(planned, link->target);
    return target && target->type != MOUNT_HIDDEN;
}
