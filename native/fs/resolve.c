/*
 * From a request's handle and names to a place. The guest resolves links and `..` itself, so a path
 * that has either is never followed here: `..` is refused, and a link is described to the guest.
 */
#include "fs/resolve.h"

#include "fs/denials.h"
#include "fs/handles.h"
#include "fs/hidden.h"
#include "fs/owners.h"
#include "fs/permissions.h"
#include "fs/plugins.h"
#include "fs/special_files.h"
#include "fs/tree.h"

#include <string.h>

static void go_up(struct place *place) {
    place->length = place->length ? (size_t)(strrchr(place->path, '/') - place->path) : 0;
    place->path[place->length] = '\0';
    tree_locate(place);
}

static int look(struct place *place) {
    int error = place->mount->backend->stat(place, &place->status);
    if (error || hidden_settle(place, place->status.mode)) {
        return error ? error : -ENOENT;
    }
    fifo_take_mark(place);
    owners_translate(place);
    return 0;
}

/* A nameless file's path is the guest's own text, `..` and all, so nothing may be added to it. */
static bool may_be_directory(const struct handle *handle) {
    return !handle->mount->nameless &&
           (handle->reply.kind == OPENED_DIRECTORY || handle->reply.kind == OPENED_PATH);
}

static int start_at(struct place *place, int64_t guest_base, const char *path) {
    if (guest_base == 0 || guest_base == CHANGES_BASE) {
        place->is_in_changes = guest_base == CHANGES_BASE;
        return 0;
    }
    struct handle *base = handle_find(guest_base);
    if (!base) {
        return -EBADF;
    }
    if (*path && !may_be_directory(base)) {
        return -ENOTDIR;
    }
    if (place->call && place->call->has_turn) {
        plugins_claim(base->mount); /* before its path is read, which a rename there may change */
    }
    place->start = base;
    place->start_length = base->path_length;
    place->is_in_changes = base->mount->is_upper;
    place->length = base->path_length;
    memcpy(place->path, handle_path(base), base->path_length + 1);
    return 0;
}

static bool is_dots(const char *name, size_t length) {
    return length <= 2 && strncmp(name, "..", length) == 0;
}

/* Each name follows one slash. One more may end the path, which must then be a directory's. */
static int append_names(struct place *place, const char *path) {
    while (path[0] == '/' && path[1]) {
        size_t length = strcspn(path + 1, "/");
        if (is_dots(path + 1, length)) {
            return -EINVAL;
        }
        if (length > NAME_MAX || place->length + 1 + length >= sizeof place->path) {
            return -ENAMETOOLONG;
        }
        *(char *)mempcpy(place->path + place->length, path, 1 + length) = '\0';
        place->length += 1 + length;
        path += 1 + length;
    }
    place->trailing_slash = path[0] == '/';
    return path[0] && !place->trailing_slash ? -EINVAL : 0;
}

int resolve_unseen(struct call *call, int64_t guest_base, const char *path, struct place *place) {
    memset(place, 0, offsetof(struct place, path) + 1);
    place->call = call;
    int error = start_at(place, guest_base, path);
    error = error ? error : append_names(place, path);
    if (error) {
        return error;
    }
    tree_locate(place);
    bool has_strayed = place->is_in_changes && !place->mount->is_upper;
    if (has_strayed || (call && call->only_mount && call->only_mount != place->mount)) {
        return -EXDEV;
    }
    return 0;
}

long place_read_link(const struct place *place, struct file_reply *reply) {
    if (place->covers.of_file || place->mount->backend == &hidden_backend) {
        return -ENOENT; /* On the way to a name, it has passed for a folder. */
    }
    long length = place->mount->backend->read_link(place, reply->target, sizeof reply->target);
    reply->target_length = length > 0 ? (uint32_t)length : 0;
    reply->description = length == -FS_REDIRECT ? place->call->detail : 0;
    return length == -FS_REDIRECT ? 0 : length;
}

int resolve_find_link(struct place *place, struct file_reply *reply) {
    size_t whole = place->length;
    size_t known = place->start ? place->start_length : place->mount_length;
    long result;
    while ((result = place_read_link(place, reply)) == -ELOOP && place->length > known) {
        go_up(place);
    }
    reply->tail = (uint32_t)(whole - place->length);
    /* With EINVAL, someone outside has just replaced the link, and the caller looks again. */
    return result < 0 && result != -EINVAL ? (int)result : 0;
}

static int describe_link(struct place *place) {
    if (!place->call) {
        return -FS_LINK;
    }
    int error = resolve_find_link(place, (struct file_reply *)place->call->guest_buffer);
    error = error ? error : permit_search(place);
    place->call->detail = 0;
    return error ? error : -FS_LINK;
}

int resolve_look(struct place *place, enum resolve_mode mode) {
    bool must_be_directory = place->trailing_slash && mode != RESOLVE_NAME;
    bool is_open_file = place->start && place->length == place->start_length;
    bool follows = (must_be_directory || mode == RESOLVE_FOLLOW) && !is_open_file;
    int error = look(place);
    if (error == -ELOOP || (!error && follows && S_ISLNK(place->status.mode))) {
        return describe_link(place);
    }
    place->found = error == 0;
    if (place->found && must_be_directory && !S_ISDIR(place->status.mode)) {
        return -ENOTDIR;
    }
    return error && error != -ENOENT ? error : permit_search(place);
}

int resolve(struct call *call, int64_t guest_base, const char *path, enum resolve_mode mode,
            struct place *place) {
    int error = resolve_unseen(call, guest_base, path, place);
    return error ? error : resolve_look(place, mode);
}

int resolve_request_unseen(struct call *call, int64_t guest_base, struct place *place) {
    char path[PATH_MAX];
    long length = call_copy_text(call, 0, path, sizeof path);
    return length < 0 ? (int)length : resolve_unseen(call, guest_base, path, place);
}

int resolve_request(struct call *call, int64_t guest_base, enum resolve_mode mode,
                    struct place *place) {
    int error = resolve_request_unseen(call, guest_base, place);
    return error ? error : resolve_look(place, mode);
}

int resolve_existing(struct call *call, int64_t guest_base, int64_t guest_flags,
                     struct place *place) {
    int error = resolve_request(call, guest_base, resolve_mode_of(guest_flags), place);
    return error || place->found ? error : note_missing(place);
}

int look_at_parent(const struct place *place, struct place *parent) {
    memmove(parent, place, offsetof(struct place, path) + place->length + 1);
    go_up(parent);
    return look(parent);
}

int check_parent(const struct place *place) {
    struct place parent;
    int error = look_at_parent(place, &parent);
    return error || S_ISDIR(parent.status.mode) ? error : -ENOTDIR;
}
