/* The host's side of host mounts. This runs while the service can still see the host's files. */
#pragma once

#include "lib/plan/plan.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct source {
    int tree;  /* from sources_take_tree, or -1 */
    int upper; /* the same for the layer in which a private overlay keeps its changes */
    bool directory;
    bool cacheable;
    const char *link_target; /* set if the guest should see a link, as the host does */
    const char *real_path;
};

/* One for each mount of the plan. Fails the sandbox if a required source is unusable. */
struct source *sources_open(void);
void sources_open_one(const struct plan_mount *mount, struct source *source);

/* A detached copy of the mounts at an open source. Without namespaces, the source itself. Or -1. */
int sources_take_tree(int opened, bool is_writable);

/* The folder in which a manager without namespaces keeps a tmpfs, an overlay or an image. */
int sources_open_scratch(const struct plan_mount *mount);

/* As realpath, except that no link is followed to a source that is pinned. */
char *sources_find(const char *source);

/* What the host has mounted that needs care. */
struct host_survey {
    dev_t *procfs_devices;
    size_t procfs_count;
    const char **remote_points; /* of file systems that a process or another machine serves */
    size_t remote_count;
};

struct host_survey sources_survey_host(void);

/* Whether a remote file system is at, above or beneath the path. */
bool sources_may_be_remote(const struct host_survey *survey, const char *real_path);
