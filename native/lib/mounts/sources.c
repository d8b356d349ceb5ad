#include "lib/mounts/sources.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/host_mounts.h"
#include "lib/mounts/overlay.h"
#include "lib/mounts/paths.h"
#include "lib/mounts/resolve.h"
#include "lib/service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

static bool mirrors_host(const struct plan_mount *mount) {
    return mount->type == MOUNT_HOST && strcmp(mount->path, mount->data) == 0;
}

/* Whatever the policy puts deeper inside such a mount then applies through the link too. */
static bool is_mirrored(const char *real_path) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (mirrors_host(&plan->mounts[i]) && path_is_within(real_path, plan->mounts[i].path)) {
            return true;
        }
    }
    return false;
}

/*
 * Where /bin links into /usr and both are mounted, the link stays a link. Programs then find their
 * own prefix as they do natively, and a path hidden under one name is hidden under both.
 */
static const char *link_to_keep(const struct plan_mount *mount, const char *real_path) {
    char target[PATH_MAX];
    bool is_plain = (!mount->writable || mount->audited) && !mount->delegated && !mount->sockets;
    if (!is_plain || !mirrors_host(mount) || path_is_within(real_path, mount->path) ||
        !is_mirrored(real_path) || !read_link(AT_FDCWD, mount->data, target)) {
        return NULL;
    }
    size_t parent_length = (size_t)(strrchr(mount->path, '/') + 1 - mount->path);
    bool leads_straight_there = strncmp(real_path, mount->path, parent_length) == 0 &&
                                strcmp(real_path + parent_length, target) == 0;
    return leads_straight_there ? must_copy(target) : real_path;
}

int sources_take_tree(int opened, bool is_writable) {
    if (!layers.has_namespaces) {
        return dup(opened);
    }
    int tree = copy_mounts(opened, "");
    if (tree >= 0) {
        restrict_mounts(tree, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV |
                                  (is_writable ? 0 : MOUNT_ATTR_RDONLY));
    }
    return tree;
}

static void copy_tree(const struct plan_mount *mount, struct source *source) {
    AUTO_CLOSE int opened = open_without_links(source->real_path, O_PATH);
    bool is_writable = mount->writable && !plan_keeps_private(plan, mount);
    source->tree = opened < 0 ? -1 : sources_take_tree(opened, is_writable);
    struct stat status;
    if (source->tree < 0 || fstat(source->tree, &status) < 0) {
        fail(NULL, "cannot mount %s: %s (%s)", mount->data, strerror(errno), mount->origin);
    }
    source->directory = S_ISDIR(status.st_mode);
    if (S_ISSOCK(status.st_mode) && !mount->sockets) {
        fail("set sockets: true on the mount, if the workload may connect to it",
             "cannot mount %s: it is a socket (%s)", mount->data, mount->origin);
    }
    if (!source->directory && !S_ISREG(status.st_mode) && !S_ISSOCK(status.st_mode)) {
        fail(NULL, "cannot mount %s: it is neither a directory nor a regular file (%s)",
             mount->data, mount->origin);
    }
}

int sources_open_scratch(const struct plan_mount *mount) {
    int fd = mount->scratch ? open_without_links(mount->scratch, O_PATH | O_DIRECTORY) : -1;
    if (fd < 0) {
        fail(NULL, "cannot open the folder that holds %s: %s (%s)", mount->path, strerror(errno),
             mount->origin);
    }
    return fd;
}

char *sources_find(const char *source) {
    const char *pinned = plan_pinned_path(plan, source);
    if (!pinned) {
        return realpath(source, NULL);
    }
    AUTO_CLOSE int opened = open_source(source, O_PATH);
    return opened < 0 ? NULL : must_copy(pinned);
}

/* The manager follows any link to a source, and we do not. */
static void require_same_source(const struct plan_mount *mount, const char *real_path) {
    if (mount->scratch && strcmp(mount->scratch_source, real_path) != 0) {
        fail("a workload may have put a link in its place for a moment",
             "%s led to %s when it was copied (%s)", mount->data, mount->scratch_source,
             mount->origin);
    }
}

void sources_open_one(const struct plan_mount *mount, struct source *source) {
    source->real_path = sources_find(mount->data);
    bool is_out_of_reach = errno == ENOENT || errno == ENOTDIR || errno == EACCES;
    if (!source->real_path && mount->optional && is_out_of_reach) {
        return;
    }
    if (!source->real_path) {
        fail(errno == ENOENT ? "create it, or correct the mount's source" : NULL,
             "cannot mount %s at %s: %s (%s)", mount->data, mount->path, strerror(errno),
             mount->origin);
    }
    source->link_target = link_to_keep(mount, source->real_path);
    if (plan_keeps_private(plan, mount)) {
        source->upper = overlay_make_upper(mount, source->real_path);
        copy_tree(mount, source);
    } else if (mount_is_layered(mount) && mount->writable) {
        require_same_source(mount, source->real_path);
        source->tree = layers.has_namespaces ? overlay_make(mount, source->real_path)
                                             : sources_open_scratch(mount);
        source->directory = true;
    } else if (!source->link_target) {
        copy_tree(mount, source);
    }
}

/* The sandbox can change a read-only mount by writing through another one of the same files. */
static bool can_be_written(const struct source *sources, const char *real_path) {
    for (size_t i = 0; i < plan->mount_count; i++) {
        const char *other = sources[i].real_path;
        if (other && plan->mounts[i].writable && !mount_is_layered(&plan->mounts[i]) &&
            (path_is_within(real_path, other) || path_is_within(other, real_path))) {
            return true;
        }
    }
    return false;
}

struct source *sources_open(void) {
    struct source *sources = must_allocate(plan->mount_count, sizeof *sources);
    for (size_t i = 0; i < plan->mount_count; i++) {
        sources[i].tree = sources[i].upper = -1;
        if (plan->mounts[i].type == MOUNT_HOST || mount_is_layered(&plan->mounts[i])) {
            sources_open_one(&plan->mounts[i], &sources[i]);
        } else if (plan->mounts[i].plugin && *plan->mounts[i].data) {
            sources[i].real_path = sources_find(plan->mounts[i].data); /* Its parent opens it. */
        }
    }
    for (size_t i = 0; i < plan->mount_count; i++) {
        const char *real_path = sources[i].real_path;
        sources[i].cacheable = real_path && plan->mounts[i].cached && !plan->mounts[i].writable &&
                               !can_be_written(sources, real_path);
    }
    return sources;
}

/* Each also stands for its variants, such as nfs4 and fuse.sshfs. */
static bool is_remote_type(const char *type) {
    static const char *const prefixes[] = {"9p",     "afs", "ceph", "cifs",   "fuse",
                                           "lustre", "nfs", "smb",  "vboxsf", "virtiofs"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        if (strncmp(type, prefixes[i], strlen(prefixes[i])) == 0) {
            return true;
        }
    }
    return false;
}

struct host_survey sources_survey_host(void) {
    FILE *list = host_mounts_open();
    struct host_survey survey = {0};
    for (struct host_mount mount; host_mounts_next(list, &mount);) {
        if (strcmp(mount.type, "proc") == 0) {
            survey.procfs_devices =
                must_grow(survey.procfs_devices, survey.procfs_count, sizeof(dev_t));
            survey.procfs_devices[survey.procfs_count++] = mount.device;
        } else if (is_remote_type(mount.type)) {
            survey.remote_points =
                must_grow(survey.remote_points, survey.remote_count, sizeof(char *));
            survey.remote_points[survey.remote_count++] = must_copy(mount.point);
        }
    }
    (void)fclose(list);
    return survey;
}

bool sources_may_be_remote(const struct host_survey *survey, const char *real_path) {
    for (size_t i = 0; i < survey->remote_count; i++) {
        const char *point = survey->remote_points[i];
        if (path_is_within(real_path, point) || path_is_within(point, real_path)) {
            return true;
        }
    }
    return false;
}
