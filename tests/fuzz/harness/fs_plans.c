/* Puts each variant's plan together from lists of mounts. */
#include "fs_plans.h"

#include "file_tree.h"
#include "harness.h"
#include "manager.h"
#include "requests.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/layers.h"
#include "lib/mounts/sources.h"
#include "lib/service/service.h"
#include "operations.h"

#include <linux/seccomp.h>
#include <string.h>
#include <unistd.h>

#define REMOTE_SOURCE DATA_SOURCE "/dir"

enum {
    MAX_MOUNTS = 64,
    LAYOUT_SIZE = 8192,
};

const struct variant variants[VARIANT_COUNT] = {
    {.caller = 1000},
    {.caller = 1000, .identity_count = 3},
    {.caller = 0, .identity_count = 3, .engine = ENGINE_KVM},
    {.caller = 0, .audit = true},
    {.caller = 1000, .keeps_changes = true},
    {.caller = 1000, .is_managed = true},
    {.caller = 1000, .is_managed = true, .lacks_namespaces = true},
    {.caller = 0, .identity_count = 1, .is_managed = true, .joins = true},
    {.caller = 1000, .hides_by_pattern = true, .polls = true},
};

/* Each list ends with a mount that has no path. */
static const struct plan_mount common_mounts[] = {
    {MOUNT_HOST, "/work", WORK_SOURCE, .writable = true, .sockets = true},
    {MOUNT_TMPFS, "/tmp", .writable = true, .size = LARGEST_FILE},
    {MOUNT_IMAGE, "/image", SPARE_SOURCE, .writable = true, .size = LARGEST_FILE},
    {MOUNT_HOST, "/data", DATA_SOURCE, .cached = true},
    {MOUNT_HIDDEN, "/work/hidden"},
    {MOUNT_HIDDEN, "/data/hidden"},
    {MOUNT_HOST, "/sockets", DATA_SOURCE, .delegated = true, .sockets = true},
    {MOUNT_HIDDEN, "/sockets/hidden"},
    {MOUNT_VIEW, "/etc/view", "a view\n", sizeof "a view"},
    {MOUNT_VIEW, "/data/dir/view", ""},
    {MOUNT_HOST, "/single", SPARE_SOURCE "/file", .writable = true},
    {MOUNT_HOST, "/etc/single", DATA_SOURCE "/file"},
    {MOUNT_HOST, "/remote", REMOTE_SOURCE},
    {MOUNT_HOST, "/scratch/link", "/scratch/link"}, /* It stays a link, to the next. */
    {MOUNT_HOST, DATA_SOURCE, DATA_SOURCE},
    {MOUNT_HIDDEN, "/scratch/link/dir/../hidden"},
    {MOUNT_HOST, "/etc/new", "/scratch/new", .optional = true},
    {MOUNT_HOST, "/etc/outside", DATA_SOURCE "/outside", .optional = true},
    {MOUNT_EXT2, "/volume", ""}, /* This fs never reads it, like that of a joined sandbox. */
    {MOUNT_VIEW, "/volume/dir/view", ""},
    {MOUNT_HIDDEN, "/volume/dir/hidden"},
    {MOUNT_VIEW, "/run/view", ""},
    {MOUNT_PROC, "/proc"},
    {MOUNT_DEV, "/dev"},
    {MOUNT_SYS, "/sys"},
    {0},
};

static const struct plan_mount audited_mounts[] = {
    {MOUNT_HOST, "/audited", WORK_SOURCE, .writable = true, .audited = true},
    {MOUNT_HIDDEN, "/audited/hidden"},
    {MOUNT_TMPFS, "/run", .writable = true},
    {0},
};

static const struct plan_mount overlay_mounts[] = {
    {MOUNT_OVERLAY, "/overlay", DATA_SOURCE, .writable = true, .changes = CHANGES_STORE},
    {MOUNT_VIEW, "/overlay/dir/view", ""},
    {MOUNT_HIDDEN, "/overlay/hidden"},
    {0},
};

/* The first has to hold through the other mounts of that source too. */
static struct plan_pattern patterns[] = {
    {.mount_path = "/data", .names = "outside"},
    {.mount_path = "/work", .names = "**/*.key"},
    {.mount_path = "/work", .names = "new.key", .is_negated = true},
    {.mount_path = "/work", .names = "new/data", .is_for_folders = true},
};

/* Fs then admits these only for the overlay's layers and for files in memory. */
static const uint64_t blocked_beside_changes =
    1ULL << OPERATION_FS_MAKE_DIRECTORY | 1ULL << OPERATION_FS_RENAME | 1ULL << OPERATION_FS_LINK |
    1ULL << OPERATION_FS_SYMLINK | 1ULL << OPERATION_FS_WRITE | 1ULL << OPERATION_FS_LIST;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
bool __real_sources_may_be_remote(const struct host_survey *survey, const char *real_path);

bool __wrap_sources_may_be_remote(const struct host_survey *survey, const char *real_path) {
    return __real_sources_may_be_remote(survey, real_path) || strcmp(real_path, REMOTE_SOURCE) == 0;
}
// NOLINTEND(bugprone-reserved-identifier)

static void add_mounts(struct plan *chosen, const struct plan_mount *list) {
    for (; list->path; list++) {
        struct plan_mount *mount = &chosen->mounts[chosen->mount_count++];
        *mount = *list;
        mount->origin = "the harness";
        mount->data = strdup(list->data ? list->data : ""); /* The file finder wipes a view's. */
    }
}

/* Without namespaces, a manager keeps a tmpfs and a writable image in folders. */
static void use_scratch_folders(struct plan *chosen) {
    chosen->mounts[1].scratch = SPARE_SOURCE "/0";
    chosen->mounts[2].scratch = SPARE_SOURCE "/1";
    chosen->mounts[2].scratch_source = SPARE_SOURCE;
}

struct plan *fs_plan_adopt(const struct variant *variant) {
    static struct sock_filter allow_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    static struct plan_mount mounts[MAX_MOUNTS];
    static struct plan chosen;
    chosen = (struct plan){
        .engine = variant->engine,
        .workdir = "/work",
        .identities = {variant->identity_count, {{0, 0}, {1, 1}, {2, 2}}},
        .mounts = mounts,
        .patterns = patterns,
        .pattern_count = variant->hides_by_pattern ? sizeof patterns / sizeof *patterns : 1,
        .audit = variant->audit,
        .operations = variant->keeps_changes ? ~blocked_beside_changes : UINT64_MAX,
        .limits[LIMIT_MEMORY].amount = variant->identity_count > 0 ? 1 << 30 : 0,
        .filters[ROLE_FS] = {1, &allow_all},
        .tunings[TUNED_FS] = {.has_spin = !variant->audit, .spin_micros = variant->polls},
        .saver_fd = -1,
        .manager.fs_fd = -1,
        .join.namespace_fd = -1,
    };
    plan = &chosen;
    layers.has_namespaces = !variant->lacks_namespaces;
    add_mounts(&chosen, common_mounts);
    if (variant->audit) {
        add_mounts(&chosen, audited_mounts);
    }
    if (variant->keeps_changes) {
        add_mounts(&chosen, overlay_mounts);
    }
    if (variant->lacks_namespaces) {
        use_scratch_folders(&chosen);
    }
    if (variant->is_managed) {
        manager_start(&chosen, &chosen.manager.fs_fd);
    }
    return &chosen;
}

static const char *next_text(const char **texts) {
    const char *text = *texts;
    *texts += strlen(text) + 1;
    return text;
}

void fs_plan_join(struct plan *joining) {
    static char layout[LAYOUT_SIZE];
    static struct plan_placement placements[MAX_MOUNTS];
    joining->join = (struct plan_join){.is_set = true,
                                       .namespace_fd = receive_descriptor(manager_socket),
                                       .lifeline_fd = joining->manager.beacon_fd,
                                       .placements = placements};
    joining->manager = (struct plan_manager){.fs_fd = -1};
    close(receive_descriptor(manager_socket)); /* its root */
    AUTO_CLOSE int fd = receive_descriptor(manager_socket);
    const char *end = layout + need(pread(fd, layout, sizeof layout, 0), "read the layout");
    for (const char *texts = layout; texts < end;) {
        struct plan_placement *placement = &placements[joining->join.placement_count++];
        placement->path = next_text(&texts);
        placement->staged_name = next_text(&texts);
        placement->place = next_text(&texts);
        placement->cacheable = *next_text(&texts) == 'c';
        placement->source = next_text(&texts);
        placement->link_target = next_text(&texts);
    }
}
