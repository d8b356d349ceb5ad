/* The mount tree. Mount points need not exist in the mount above: listings merge them in. */
#include "fs/tree.h"

#include "fs/file_access.h"
#include "fs/guest_tree.h"
#include "fs/hidden.h"
#include "fs/masks.h"
#include "fs/policy_paths.h"
#include "fs/single_files.h"
#include "fs/staging.h"
#include "fs/volumes.h"
#include "lib/confine/fail.h"
#include "lib/mounts/system_links.h"
#include "lib/service/service.h"

#include <stdio.h>
#include <string.h>

static struct node root;
static struct mount **mounts_by_index; /* in the plan's order */

const struct node *node_child(const struct node *node, const char *name, size_t length) {
    for (const struct node *child = node->children; child; child = child->sibling) {
        if (strncmp(child->name, name, length) == 0 && child->name[length] == '\0') {
            return child;
        }
    }
    return NULL;
}

void tree_locate(struct place *place) {
    place->covers = (struct covers){0};
    if (place->start && place->start->mount->nameless && place->length == place->start_length) {
        place->mount = place->start->mount;
        place->mount_length = 0;
        place->node = NULL;
        return;
    }
    const struct node *node = &root;
    place->mount = root.mount;
    place->mount_length = 0;
    for (const char *slash = place->path; node && *slash;) {
        const char *end = strchrnul(slash + 1, '/');
        node = node_child(node, slash + 1, (size_t)(end - slash - 1));
        if (node && node->mount) {
            place->mount = node->mount;
            place->mount_length = (size_t)(end - place->path);
        }
        slash = end;
    }
    place->node = node;
    if (place->is_in_changes && place->mount->upper) {
        place->mount = place->mount->upper;
    }
    if (place->start &&
        (place->start->mount != place->mount || place->start_length > place->length)) {
        place->start = NULL;
    }
    if (place->mount->progress) {
        hidden_locate(place);
    }
}

static void insert(const char *path, const struct mount *mount) {
    struct node *node = &root;
    char *names = must_copy(path);
    for (char *name = strsep(&names, "/"); name; name = strsep(&names, "/")) {
        struct node *child = *name ? (struct node *)node_child(node, name, strlen(name)) : node;
        if (!child) {
            child = must_allocate(1, sizeof *child);
            *child = (struct node){.name = name, .sibling = node->children};
            node->children = child;
        }
        node = child;
    }
    node->mount = mount;
}

static void must_resolve(const char *path, enum resolve_mode mode, const char *origin,
                         struct place *place) {
    int error = policy_path_resolve(path, mode, place);
    if (error) {
        fail(NULL, "cannot create %s in the sandbox: %s (%s)", path, strerror(-error), origin);
    }
}

/* A directory that a volume or a plugin must have. Whether it does is known once that is loaded. */
static struct wanted_directory {
    const char *path;
    const char *origin;
    bool is_for_workdir;
    const struct mount *scaffold;
} * wanted;
static size_t wanted_count;

static void want_directory(const char *path, const char *origin, bool is_for_workdir) {
    wanted = must_grow(wanted, wanted_count, sizeof *wanted);
    wanted[wanted_count++] =
        (struct wanted_directory){must_copy(path), origin, is_for_workdir, staging_add_scaffold()};
}

/* A hidden path in a volume or a plugin. It is placed before any link there can be seen. */
static struct literal_cover {
    char *path;
    const char *origin;
} * covers;
static size_t cover_count;

static void note_literal_cover(const char *path, const char *origin) {
    covers = must_grow(covers, cover_count, sizeof *covers);
    covers[cover_count++] = (struct literal_cover){must_copy(path), origin};
}

/* Beneath a link, the cover would leave the file open under its real path. */
static void check_literal_cover(const struct literal_cover *cover) {
    for (char *slash; (slash = strrchr(cover->path, '/')) != cover->path;) {
        *slash = '\0';
        struct place place;
        if (policy_path_resolve(cover->path, RESOLVE_NAME, &place) == 0 && place.found &&
            S_ISLNK(place.status.mode)) {
            fail("hide the path that the link leads to",
                 "a hidden path leads through %s, which is a link in its %s (%s)", cover->path,
                 is_volume(place.mount) ? "volume" : "mount", cover->origin);
        }
    }
}

/* An image's links do not get to decide where a mount goes. */
void tree_settle(void) {
    for (size_t i = 0; i < cover_count; i++) {
        check_literal_cover(&covers[i]);
    }
    for (size_t i = 0; i < wanted_count; i++) {
        const struct wanted_directory *each = &wanted[i];
        struct place place;
        must_resolve(each->path, each->is_for_workdir ? RESOLVE_FOLLOW : RESOLVE_NAME, each->origin,
                     &place);
        if (place.found && !S_ISDIR(place.status.mode)) {
            fail("a mount's path cannot lead through a link in a volume or a plugin",
                 "%s is not a directory in its %s (%s)", each->path,
                 is_volume(place.mount) ? "volume" : "mount", each->origin);
        }
        bool real = each->is_for_workdir && is_stored(place.mount) && place.mount->writable;
        if (!place.found && (!real || place.mount->backend->make_directory(&place, 0755) < 0)) {
            insert(place.path, each->scaffold);
        }
    }
    mount_list_revise();
    guest_tree_publish(&root);
}

/* Makes every directory in the first `length` bytes of a resolved path exist. */
static void make_directories(const char *path, size_t length, const char *origin,
                             bool may_write_host) {
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/') {
            continue;
        }
        char prefix[PATH_MAX];
        (void)snprintf(prefix, sizeof prefix, "%.*s/", (int)end, path);
        struct place place;
        must_resolve(prefix, RESOLVE_FOLLOW, origin, &place);
        if (is_stored(place.mount)) {
            want_directory(place.length ? place.path : "/", origin, may_write_host);
        }
        if (place.found) {
            continue;
        }
        const struct mount *mount = place.mount;
        bool may_write = mount->spec && (may_write_host || (mount->spec->type == MOUNT_TMPFS &&
                                                            !mount_guards_passages(mount->spec)));
        if (may_write && mount->is_private && mount->spec->writable) {
            continue; /* The runtime makes it. */
        }
        bool real = may_write && mount->writable && !mount->spec->audited;
        if (!real || mount->backend->make_directory(&place, 0755) < 0) {
            insert(place.path, staging_add_scaffold());
        }
    }
}

static void add_mount(const struct mount *mount) {
    const struct plan_mount *spec = mount->spec;
    struct place place;
    must_resolve(spec->path, RESOLVE_NAME, spec->origin, &place);
    if (place.length > 0 && spec->type != MOUNT_HIDDEN) {
        size_t parent_length = (size_t)(strrchr(place.path, '/') - place.path);
        make_directories(place.path, parent_length, spec->origin, false);
    }
    if (spec->type == MOUNT_HIDDEN && is_stored(place.mount)) {
        note_literal_cover(place.path, spec->origin);
    }
    if (mask_is_needed(&place)) {
        mask_apply(&place, spec);
    }
    insert(place.path, mount);
}

/* An image's links could lead a mount over one of themselves, and so the covers in it astray. */
static void check_reachable(const struct mount *mount) {
    struct place place;
    must_resolve(mount->spec->path, RESOLVE_NAME, mount->spec->origin, &place);
    if (place.mount != mount || place.length != place.mount_length) {
        fail(NULL, "cannot mount %s: the image's links lead in a circle through it (%s)",
             mount->spec->path, mount->spec->origin);
    }
}

static void add_system_links(void) {
    for (const struct system_link *link = system_links; link < system_links + SYSTEM_LINK_COUNT;
         link++) {
        if (system_link_fits(plan, link)) {
            make_directories(link->path, (size_t)(strrchr(link->path, '/') - link->path),
                             link->path, false);
            struct mount *mount = staging_add_scaffold();
            mount->link_target = link->target;
            insert(link->path, mount);
        }
    }
}

static void list_mounts(const struct mount *mounts) {
    struct place place;
    must_resolve("/", RESOLVE_NAME, "the root", &place);
    mount_list_add(&place);
    for (size_t i = 0; i < plan->mount_count && plan_has_mount(plan, MOUNT_PROC); i++) {
        if (mounts[i].backend &&
            policy_path_resolve(plan->mounts[i].path, RESOLVE_NAME, &place) == 0 &&
            place.mount == &mounts[i] && place.length > 0) {
            mount_list_add(&place);
        }
    }
}

static struct mount *build_own(int procfs) {
    struct mount *mounts = staging_enter(procfs);
    hidden_prepare(mounts);
    file_access_allow(mounts);
    root.mount = staging_add_scaffold();
    bool has_image = plan_has_mount(plan, MOUNT_IMAGE) || plan->container.is_set;
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (mounts[i].backend) {
            add_mount(&mounts[i]);
        }
        if (mounts[i].backend && has_image) {
            check_reachable(&mounts[i]);
        }
    }
    add_system_links();
    struct place workdir;
    must_resolve(plan->workdir, RESOLVE_FOLLOW, "workdir", &workdir);
    make_directories(workdir.path, workdir.length, "workdir", true);
    return mounts;
}

/* Nothing is looked up again: the workload may have changed where the links in its mounts lead. */
static struct mount *build_joined(int procfs) {
    staging_join(procfs);
    struct mount *mounts = must_allocate(plan->mount_count, sizeof *mounts);
    for (size_t i = 0; i < plan->join.placement_count; i++) {
        const struct plan_placement *placement = &plan->join.placements[i];
        const struct plan_mount *spec = plan_mount_at(plan, placement->path);
        if (!spec && *placement->path) {
            fail(NULL, "the plan lacks the workload's mount at %s", placement->path);
        }
        struct mount *mount = spec ? &mounts[spec - plan->mounts] : must_allocate(1, sizeof *mount);
        mount->spec = spec;
        staging_adopt(mount, placement);
        insert(placement->place, mount);
    }
    if (!root.mount) {
        fail(NULL, "the plan lacks the workload's root");
    }
    hidden_prepare(mounts);
    file_access_allow(mounts);
    return mounts;
}

void tree_build(int procfs) {
    struct mount *mounts = plan->join.is_set ? build_joined(procfs) : build_own(procfs);
    single_files_start(mounts);
    staging_seal();
    list_mounts(mounts);
    mounts_by_index = must_allocate(plan->mount_count, sizeof(struct mount *));
    for (size_t i = 0; i < plan->mount_count; i++) {
        mounts_by_index[i] = &mounts[i];
    }
}

struct mount *tree_mount(size_t index) {
    return mounts_by_index[index];
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the policy's longest path */
static void describe_node(FILE *stream, const struct node *node, char *path, char *end) {
    const struct mount *mount = node->mount;
    if (mount) {
        (void)fprintf(stream, "%s%c%s%c%.*s%c%s%s%c%s%c%s%c", mount->spec ? mount->spec->path : "",
                      0, mount->staged_name, 0, (int)(end - path), path, 0,
                      mount->cacheable ? "c" : "", staging_passes_root(mount) ? "d" : "", 0,
                      mount->source ? mount->source : "", 0,
                      mount->link_target ? mount->link_target : "", 0);
    }
    for (const struct node *child = node->children; child; child = child->sibling) {
        describe_node(stream, child, path, stpcpy(stpcpy(end, "/"), child->name));
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the policy's longest path */
static bool holds(const struct node *node, const struct mount *mount) {
    bool is_found = node->mount == mount;
    for (const struct node *child = node->children; child && !is_found; child = child->sibling) {
        is_found = holds(child, mount);
    }
    return is_found;
}

bool tree_shows(const struct mount *mount) {
    return holds(&root, mount);
}

void tree_describe(FILE *stream) {
    char path[PATH_MAX] = "";
    describe_node(stream, &root, path, path);
}

static void add_hidden_mounts(size_t count, const char *const *places) {
    struct mount **all = must_allocate(count, sizeof(struct mount *));
    memcpy(all, mounts_by_index, plan->mount_count * sizeof(struct mount *));
    for (size_t i = plan->mount_count; i < count; i++) {
        all[i] = must_allocate(1, sizeof *all[i]);
        all[i]->backend = &hidden_backend;
        insert(places[i], all[i]);
    }
    mounts_by_index = all;
}

void tree_revise(const struct plan *next, const char *const *places) {
    if (next->mount_count > plan->mount_count) {
        add_hidden_mounts(next->mount_count, places);
    }
    for (size_t i = 0; i < next->mount_count; i++) {
        struct mount *mount = mounts_by_index[i];
        mount->spec = &next->mounts[i];
        if (mount->cover) {
            mount->cover->spec = mount->spec;
        }
        mount->writable &= mount->spec->writable;
    }
    mount_list_revise();
}
