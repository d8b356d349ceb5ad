#include "fs/single_files.h"

#include "fs/file_finder.h"
#include "fs/policy_paths.h"
#include "fs/staging.h"
#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/confine/layers.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/resolve.h"
#include "lib/service/service.h"

#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    COARSEST_STAMP_SECONDS = 2
};

static const char directory_name[] = "folders";

/* One for each folder, or two if it has both writable and read-only files. */
static struct folder {
    const char *source;
    bool is_writable;
    int tree; /* -1 once it is attached */
} * folders;
static size_t folder_count;

/* These have one element for each of the plan's mounts, which is NULL if that is not followed. */
static struct folder **folders_of_mounts;
static char **paths;

/* NULL if it cannot be mounted. Its files are then not followed. */
static struct folder *open_folder(const char *source, bool is_writable) {
    for (struct folder *folder = folders; folder < folders + folder_count; folder++) {
        if (folder->is_writable == is_writable && strcmp(folder->source, source) == 0) {
            return folder;
        }
    }
    AUTO_CLOSE int opened = open_without_links(source, O_PATH | O_DIRECTORY);
    int tree = opened < 0 ? -1 : sources_take_tree(opened, is_writable);
    if (tree < 0) {
        return NULL;
    }
    folders[folder_count] = (struct folder){source, is_writable, tree};
    return &folders[folder_count++];
}

/* A live update makes the file's own mount read-only, and could not reach the folder's. */
static bool may_follow(const struct plan_mount *spec, bool is_file) {
    return spec->type == MOUNT_HOST && is_file && !spec->sockets &&
           !(spec->writable && plan->manager.is_set);
}

void single_files_open_folders(const struct source *sources) {
    folders = must_allocate(plan->mount_count, sizeof *folders);
    folders_of_mounts = must_allocate(plan->mount_count, sizeof(struct folder *));
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (may_follow(&plan->mounts[i], sources[i].tree >= 0 && !sources[i].directory)) {
            folders_of_mounts[i] =
                open_folder(dirname(must_copy(sources[i].real_path)), plan->mounts[i].writable);
        }
    }
}

/* Another mount may have taken its place. Few paths lead through links, which cost host calls. */
static bool is_in_tree(const struct mount *mount) {
    struct place place;
    const char *path = mount->spec->path;
    return (resolve_unseen(NULL, 0, path, &place) == 0 && place.mount == mount) ||
           (policy_path_resolve(path, RESOLVE_NAME, &place) == 0 && place.mount == mount);
}

/* Returns the file's path from the directory of the folders. */
static char *attach_folder(int directory, struct folder *folder, const char *file) {
    char path[NAME_MAX + 32];
    int length = snprintf(path, sizeof path, "%td", folder - folders);
    if (folder->tree >= 0) {
        attach_at_new_name(folder->tree, directory, path);
        folder->tree = -1;
    }
    (void)snprintf(path + length, sizeof path - (size_t)length, "%s", strrchr(file, '/'));
    return must_copy(path);
}

/* A remote file could keep the finder from all the others. */
static bool is_worth_following(const struct mount *mount) {
    return !mount->is_remote && is_in_tree(mount);
}

/* Leaves the directory of the folders as the working directory, which is the only way to it. */
static char **attach_folders(const struct mount *mounts) {
    must(mkdirat(staging_root(), directory_name, 0755), "create a directory for mounts");
    AUTO_CLOSE int directory =
        (int)must(openat(staging_root(), directory_name, O_PATH), "open a directory for mounts");
    AUTO_CLOSE int cover = (int)must(copy_mounts(directory, ""), "cover the folders of files");
    char **found = must_allocate(plan->mount_count, sizeof *found);
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (folders_of_mounts[i] && is_worth_following(&mounts[i])) {
            found[i] = attach_folder(directory, folders_of_mounts[i], mounts[i].source);
        }
    }
    for (size_t i = 0; i < folder_count; i++) {
        close_if_open(&folders[i].tree);
    }
    make_mount_read_only(cover);
    attach_mount(cover, directory, "");
    must(fchdir(directory), "start the file finder");
    return found;
}

/* Without namespaces, the finder has the host's own paths. NULL if it needs none. */
static char **list_host_paths(const struct mount *mounts) {
    char **found = NULL;
    for (size_t i = 0; i < plan->mount_count; i++) {
        if (may_follow(&plan->mounts[i], mounts[i].backend && mounts[i].is_file) &&
            is_worth_following(&mounts[i])) {
            found = found ? found : must_allocate(plan->mount_count, sizeof *found);
            found[i] = must_copy(mounts[i].source);
        }
    }
    return found;
}

void single_files_start(const struct mount *mounts) {
    char **found = NULL;
    if (!layers.has_namespaces) {
        found = list_host_paths(mounts);
    } else if (folder_count > 0) {
        found = attach_folders(mounts);
    }
    finder_start(found);
    must(fchdir(staging_root()), "start the file finder");
    paths = found;
}

static size_t index_of(const struct mount *mount) {
    return (size_t)(mount->spec - plan->mounts);
}

bool single_file_is_followed(const struct mount *mount) {
    return paths && mount->is_file && paths[index_of(mount)];
}

/* Removing or renaming a file's name sets its change time. Most files therefore need no finder. */
bool single_file_may_have_changed(const struct mount *mount) {
    struct statx mounted;
    return statx(mount->fd, "", AT_EMPTY_PATH, STATX_CTIME | STATX_NLINK, &mounted) < 0 ||
           mounted.stx_nlink == 0 ||
           mounted.stx_ctime.tv_sec >= staging_start_time() - COARSEST_STAMP_SECONDS;
}

int single_file_open(const struct mount *mount, int flags) {
    return finder_open(index_of(mount), flags);
}
