/*
 * Where an open file is now. The host may have moved it since it was opened, so the kernel is
 * asked, and its answer is then located in the mount tree like any path of the guest's.
 */
#include "fs/handles.h"
#include "fs/loans.h"
#include "fs/permissions.h"
#include "fs/resolve.h"
#include "fs/tree.h"
#include "handlers.h"
#include "lib/confine/descriptors.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool look_at_handle(struct call *call, int64_t guest_handle, struct place *place) {
    return resolve(call, guest_handle, "", RESOLVE_NO_FOLLOW, place) == 0 && place->found;
}

static bool leads_to(struct call *call, const char *path, const struct place *file) {
    struct place named;
    return resolve(call, 0, path, RESOLVE_NAME, &named) == 0 && named.found &&
           named.mount == file->mount &&
           same_file(file_identity_of(&named.status), file_identity_of(&file->status));
}

/* The host may have moved the file. Returns false if it has no name in the sandbox any more. */
static bool follow_host(struct call *call, struct handle *handle, const struct place *file) {
    char below[PATH_MAX];
    char path[PATH_MAX];
    if (host_find_path(handle, below) < 0 ||
        snprintf(path, sizeof path, "%.*s%s", (int)file->mount_length, file->path, below) >=
            PATH_MAX) {
        return false;
    }
    if (strcmp(path, file->path) == 0 && file->length > file->mount_length) {
        return true;
    }
    if (!leads_to(call, path, file)) {
        return false;
    }
    loans_follow_rename(file->path, path, false);
    handle_move(handle, path);
    return true;
}

/* Some of the host's file systems count no links for a directory, so there the path decides. */
static bool is_named(struct call *call, struct handle *handle, const struct place *file) {
    if (handle->mount->backend != &host_backend || handle->mount->nameless) {
        return file->status.links > 0;
    }
    return (file->status.links > 0 || S_ISDIR(file->status.mode)) &&
           follow_host(call, handle, file);
}

long handle_fs_get_path(struct call *call, struct fs_get_path_arguments guest) {
    struct handle *handle = handle_find(guest.handle);
    struct place file;
    if (!handle) {
        return -EBADF;
    }
    bool has_name = look_at_handle(call, guest.handle, &file) && is_named(call, handle, &file);
    call->detail = has_name ? 0 : FS_DETAIL_DELETED;
    return stpcpy(call->guest_buffer, handle_path(handle)) - call->guest_buffer;
}

/* The place of the child's parent, as far as fs knew it. */
static int locate_parent(struct call *call, const struct place *child, struct place *parent) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%.*s", (int)(strrchr(child->path, '/') - child->path),
                   child->path);
    return resolve_unseen(call, child->is_in_changes ? CHANGES_BASE : 0, path, parent);
}

static int open_parent_by_path(const struct place *child, struct place *parent,
                               struct handle *handle) {
    int error = child->mount->backend->access(child, X_OK);
    error = error ? error : resolve_look(parent, RESOLVE_NAME);
    if (error || !parent->found || !S_ISDIR(parent->status.mode)) {
        return error ? error : -ENOENT;
    }
    return parent->mount->backend->open(parent, O_PATH | O_DIRECTORY, 0, handle);
}

/* Some file systems count no links for any directory, so the kernel's mark has to be there too. */
static bool is_removed(int fd, const char *path) {
    static const char mark[] = " (deleted)";
    struct file_status status;
    return strlen(path) >= strlen(mark) && strcmp(strchr(path, '\0') - strlen(mark), mark) == 0 &&
           host_stat_descriptor(fd, &status) == 0 && status.links == 0;
}

/*
 * Another request can use a handle as soon as it is attached, so its path has to be true by then.
 * Under any other, the mounts inside the directory would not be found, and would cover nothing.
 */
static int correct_parent(const struct place *child, int fd, const char *below,
                          struct place *parent) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%.*s%s", (int)child->mount_length, child->path, below) >=
        PATH_MAX) {
        return -ENAMETOOLONG;
    }
    if (strcmp(path, parent->path) == 0 || is_removed(fd, below)) {
        return 0;
    }
    int error = resolve_unseen(child->call, child->is_in_changes ? CHANGES_BASE : 0, path, parent);
    return error || parent->mount != child->mount ? -ENOENT : 0;
}

static int open_parent(const struct place *child, struct place *parent, struct handle *handle) {
    char below[PATH_MAX];
    int fd =
        child->mount->backend == &host_backend ? host_open_dot_dot(child->start, below) : -EXDEV;
    if (fd == -EXDEV) {
        return open_parent_by_path(child, parent, handle);
    }
    int error = fd < 0 ? fd : correct_parent(child, fd, below, parent);
    if (error) {
        close_if_open(&fd);
        return error;
    }
    handle->fd = fd;
    handle->flags = O_PATH;
    return 0;
}

/* A directory that has been removed holds no names, so its old path serves as well as any. */
static int settle_parent(struct call *call, int64_t guest_handle, struct handle *handle,
                         struct place *parent) {
    const struct mount *mount = handle->mount;
    if (!look_at_handle(call, guest_handle, parent)) {
        return -ENOENT;
    }
    if (!is_named(call, handle, parent)) {
        parent->node = NULL;
        return parent->status.links == 0 ? 0 : -ENOENT;
    }
    return look_at_handle(call, guest_handle, parent) && parent->mount == mount ? 0 : -ENOENT;
}

/* Returns the parent's index in the guest's tree, or 0. The guest leaves a mount's root by itself.
 */
long handle_fs_open_parent(struct call *call, struct fs_open_parent_arguments guest) {
    struct handle *handle = handle_vacate(guest.handle);
    struct place child;
    struct place parent;
    if (!handle || !handle_find(guest.base) || !look_at_handle(call, guest.base, &child)) {
        return -ENOENT;
    }
    if (!S_ISDIR(child.status.mode) || !child.start || child.length == child.mount_length) {
        return -ENOTDIR;
    }
    int error = permit_access(&child, X_OK);
    error = error ? error : locate_parent(call, &child, &parent);
    error = error ? error : open_parent(&child, &parent, handle);
    if (error) {
        return error;
    }
    handle->reply.kind = OPENED_PATH;
    handle_attach(handle, &parent);
    error = settle_parent(call, guest.handle, handle, &parent);
    if (error) {
        handle_vacate(guest.handle);
        return error;
    }
    *(struct open_reply *)call->guest_buffer =
        (struct open_reply){.kind = OPENED_PATH, .status = parent.status};
    return parent.node ? parent.node->guest_index : 0;
}
