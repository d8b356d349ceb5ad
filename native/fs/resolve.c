/*
 * Path resolution. Names are appended to the place without looking, and the backend is asked only
 * at a `..` and at the end. If it meets a link, the link's target is spliced in and the walk goes
 * on. A path without links or `..` therefore costs one lookup however deep it is.
 */
#include "fs/fs.h"

#include "lib/service/service.h"

#include <linux/openat2.h>
#include <string.h>

enum {
    MAX_LINKS = 40,
    WALK_CONTINUES = 1,
};

struct walk {
    struct place *place;
    int links;
    uint64_t restrictions;
    size_t root_length; /* what a restricted walk stays beneath */
    const struct mount *first_mount;
    size_t checked_length; /* this much of the place is known to hold no link */
    char *rest;            /* what is still to be walked, at the end of `text` */
    char text[3 * PATH_MAX];
};

static int prepend(struct walk *walk, const char *text, size_t length) {
    if (length > (size_t)(walk->rest - walk->text)) {
        return -ENAMETOOLONG;
    }
    walk->rest -= length;
    memcpy(walk->rest, text, length);
    return 0;
}

static void cut(struct place *place, size_t length) {
    place->length = length;
    place->path[length] = '\0';
    tree_locate(place);
}

static void go_up(struct place *place) {
    cut(place, place->length ? (size_t)(strrchr(place->path, '/') - place->path) : 0);
}

/* A nameless file's path is the guest's own text, `..` and all, so nothing may be added to it. */
static bool may_be_directory(const struct handle *handle) {
    return !handle->mount->nameless &&
           (handle->reply.kind == OPENED_DIRECTORY || handle->reply.kind == OPENED_PATH);
}

static void start_at(struct walk *walk, struct handle *handle) {
    struct place *place = walk->place;
    memcpy(place->path, handle_path(handle), handle->path_length);
    place->start = handle;
    place->cacheable = false;
    cut(place, handle->path_length);
    walk->checked_length = place->length;
}

static int look(struct place *place) {
    tree_locate(place);
    place->cacheable &= place->mount->cacheable;
    int error = place->mount->backend->stat(place, &place->status);
    if (!error) {
        owners_translate(place);
    }
    if (!error && place->mount->backend->name_owner) {
        place->mount->backend->name_owner(place, &place->status);
    }
    return error;
}

static bool forbids(const struct walk *walk, uint64_t restrictions) {
    return walk->restrictions & restrictions;
}

static int look_during(const struct walk *walk) {
    int error = look(walk->place);
    return forbids(walk, RESOLVE_NO_XDEV) && walk->place->mount != walk->first_mount ? -EXDEV
                                                                                     : error;
}

/* A link in /proc names an open file, which may have no path any more, or never had one. */
static int follow_to_open_file(struct walk *walk) {
    struct call *call = walk->place->call;
    struct handle *handle = handle_find(call->detail);
    if (!handle && !*walk->rest) {
        return -FS_REDIRECT;
    }
    call->detail = 0; /* With any other result the runtime would read it as FS_DETAIL_ bits. */
    if (!handle) {
        return -ENOTDIR;
    }
    if (*walk->rest && !may_be_directory(handle)) {
        return -ENOTDIR;
    }
    start_at(walk, handle);
    return WALK_CONTINUES;
}

/* Finds the link in the place's path, from the end, and puts its target in front of the rest. */
static int expand_link(struct walk *walk) {
    struct place *place = walk->place;
    char target[PATH_MAX];
    if (++walk->links > MAX_LINKS || forbids(walk, RESOLVE_NO_SYMLINKS)) {
        return -ELOOP;
    }
    long length;
    while ((length = place->mount->backend->read_link(place, target, sizeof target)) == -ELOOP &&
           place->length > walk->checked_length) {
        const char *last = strrchr(place->path, '/');
        if (prepend(walk, last, strlen(last)) < 0) {
            return -ENAMETOOLONG;
        }
        go_up(place);
    }
    if (length == -FS_REDIRECT &&
        forbids(walk, RESOLVE_NO_MAGICLINKS | RESOLVE_BENEATH | RESOLVE_IN_ROOT)) {
        return forbids(walk, RESOLVE_NO_MAGICLINKS) ? -ELOOP : -EXDEV;
    }
    if (length == -FS_REDIRECT) {
        return follow_to_open_file(walk);
    }
    if (length == -EINVAL) {
        return WALK_CONTINUES; /* Someone outside has just replaced the link. Look again. */
    }
    if (length <= 0) {
        return length ? (int)length : -ENOENT;
    }
    if (prepend(walk, target, (size_t)length) < 0) {
        return -ENAMETOOLONG;
    }
    place->last_link = place->mount;
    if (target[0] == '/' && forbids(walk, RESOLVE_BENEATH)) {
        return -EXDEV;
    }
    if (target[0] == '/') {
        place->start = NULL;
        cut(place, walk->root_length);
    } else {
        go_up(place);
    }
    walk->checked_length = place->length;
    return WALK_CONTINUES;
}

/* Appends names until the path ends or reaches a `..`, which stays in the rest. */
static int append_names(struct walk *walk) {
    struct place *place = walk->place;
    for (;;) {
        char *name = walk->rest + strspn(walk->rest, "/");
        size_t length = strcspn(name, "/");
        if (length == 0) {
            return 0;
        }
        if (length == 2 && name[0] == '.' && name[1] == '.') {
            return WALK_CONTINUES;
        }
        if (length == 1 && name[0] == '.') {
            place->last = LAST_IS_DOT;
            if (name[1 + strspn(name + 1, "/")] == '\0') {
                return 0; /* It stays in the rest, because it makes a link before it be followed. */
            }
        } else if (length > NAME_MAX || place->length + 1 + length >= sizeof place->path) {
            return -ENAMETOOLONG;
        } else {
            place->path[place->length++] = '/';
            memcpy(place->path + place->length, name, length);
            place->length += length;
            place->path[place->length] = '\0';
            place->last = LAST_IS_NAME;
        }
        walk->rest = name + length;
    }
}

static int step_through_dot_dot(struct walk *walk) {
    struct place *place = walk->place;
    bool known = place->length == walk->checked_length && !place->start;
    int error = known ? 0 : look_during(walk);
    if (error == -ELOOP || (!error && !known && S_ISLNK(place->status.mode))) {
        return expand_link(walk);
    }
    if (error || (!known && !S_ISDIR(place->status.mode))) {
        return error ? error : -ENOTDIR;
    }
    if (place->length > walk->root_length) {
        go_up(place);
    } else if (forbids(walk, RESOLVE_BENEATH)) {
        return -EXDEV;
    }
    walk->checked_length = place->length;
    walk->rest += strspn(walk->rest, "/") + 2;
    place->last = LAST_IS_DOT_DOT;
    return WALK_CONTINUES;
}

static int finish(struct walk *walk, enum resolve_mode mode) {
    struct place *place = walk->place;
    place->trailing_slash = *walk->rest != '\0';
    if (mode == RESOLVE_UNSEEN) {
        tree_locate(place);
        return 0;
    }
    bool must_be_directory =
        place->last == LAST_IS_DOT || (place->trailing_slash && mode != RESOLVE_NAME);
    bool follow = must_be_directory || mode == RESOLVE_FOLLOW;
    bool is_open_file = place->start && place->length == place->start->path_length;
    int error = look_during(walk);
    if (error == -ELOOP || (!error && follow && !is_open_file && S_ISLNK(place->status.mode))) {
        return expand_link(walk);
    }
    place->found = error == 0;
    if (place->found && must_be_directory && !S_ISDIR(place->status.mode)) {
        return -ENOTDIR;
    }
    return error == -ENOENT && place->last != LAST_IS_DOT ? 0 : error;
}

int resolve(struct call *call, int64_t guest_base, const char *path, enum resolve_mode mode,
            struct place *place) {
    memset(place, 0, offsetof(struct place, path) + 1);
    place->call = call;
    place->cacheable = true;
    place->last = path[0] == '/' ? LAST_IS_ROOT : LAST_IS_NAME;

    struct walk walk;
    walk.place = place;
    walk.links = 0;
    walk.checked_length = 0;
    walk.rest = walk.text + sizeof walk.text;
    int result = prepend(&walk, path, strlen(path) + 1);
    if (path[0] != '/') {
        struct handle *base = handle_find(guest_base);
        if (!base) {
            return -EBADF;
        }
        if (path[0] && !may_be_directory(base)) {
            return -ENOTDIR;
        }
        start_at(&walk, base);
    }
    walk.restrictions = call ? call->restrictions : 0;
    walk.root_length = forbids(&walk, RESOLVE_BENEATH | RESOLVE_IN_ROOT) ? place->length : 0;
    if (forbids(&walk, RESOLVE_NO_XDEV)) {
        tree_locate(place);
        walk.first_mount = place->mount;
    }
    for (bool walking = result == 0; walking; walking = result == WALK_CONTINUES) {
        result = append_names(&walk);
        if (result >= 0) {
            result = result == WALK_CONTINUES ? step_through_dot_dot(&walk) : finish(&walk, mode);
        }
    }
    return result == 0 ? permit_search(place) : result;
}

int resolve_request(struct call *call, int64_t guest_base, enum resolve_mode mode,
                    struct place *place) {
    char path[PATH_MAX];
    long length = call_copy_text(call, 0, path, sizeof path);
    return length < 0 ? (int)length : resolve(call, guest_base, path, mode, place);
}

void describe_lookup(const struct place *place) {
    bool unmounted = !place->found && !place->mount->spec;
    if (unmounted && plan->audit) {
        deny(REPORT_PROBED, place, -1, -ENOENT);
    }
    bool holds_for_all = place->cacheable && permissions_let_all_search(place);
    place->call->detail =
        (holds_for_all ? FS_DETAIL_CACHEABLE : 0) | (unmounted ? FS_DETAIL_UNMOUNTED : 0);
}

int resolve_existing(struct call *call, int64_t guest_base, int64_t guest_flags,
                     struct place *place) {
    enum resolve_mode mode = guest_flags & AT_SYMLINK_NOFOLLOW ? RESOLVE_NO_FOLLOW : RESOLVE_FOLLOW;
    int error = resolve_request(call, guest_base, mode, place);
    if (error) {
        return error;
    }
    describe_lookup(place);
    return place->found ? 0 : -ENOENT;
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
