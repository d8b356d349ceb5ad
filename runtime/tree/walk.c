#include "tree/walk.h"

#include "tree/layer.h"
#include "tree/private/nodes.h"

#include <linux/openat2.h>

enum {
    MAX_LINKS = 40,
    REACHED_DOT_DOT = 1,
};

static bool forbids(const struct walk *walk, uint32_t restrictions) {
    return walk->given->restrictions & restrictions;
}

static long prepend(struct walk *walk, const char *text, size_t length) {
    if (length > (size_t)(walk->rest - walk->text)) {
        return -ENAMETOOLONG;
    }
    walk->rest -= length;
    memcpy(walk->rest, text, length);
    return 0;
}

/* ---- Moving about ---- */

static void start_at_real_root(struct walk *walk) {
    walk->start = NULL;
    walk->mount = walk->entry = tree_at(ROOT_TREE_ENTRY);
    walk->mount_length = walk->length = 0;
}

static void start_at(struct walk *walk, struct description *start) {
    walk->start = start;
    walk->start_node = node_reference_to(start->node);
    walk->mount = mount_of(start);
    walk->entry = start->tree_entry ? tree_at(start->tree_entry) : NULL;
    walk->mount_length = walk->length = 0;
}

/* What an absolute path starts from and `..` stops at, if that is not the real root. */
static struct description *scope_of(const struct walk *walk) {
    if (forbids(walk, RESOLVE_BENEATH | RESOLVE_IN_ROOT)) {
        return walk->given->base;
    }
    uint32_t root = atomic_load(&current_process()->table->entries[ANCHOR_ROOT]);
    return root ? description_at(root) : NULL;
}

static void start_at_root(struct walk *walk) {
    struct description *scope = scope_of(walk);
    if (scope) {
        start_at(walk, scope);
    } else {
        start_at_real_root(walk);
    }
}

/* Mounts may lie beneath a start that is in the tree, so its path takes its place. */
static void spell_start(struct walk *walk) {
    if (walk->start && walk->entry) {
        walk->start = NULL;
        walk->length = walk->entry->path_length;
        walk->mount_length = walk->mount->path_length;
        memcpy(walk->path, tree_path(walk->entry), walk->length);
    }
}

/* The name is the last of the path. */
static void enter(struct walk *walk, const char *name, size_t length) {
    walk->entry = walk->entry ? tree_child(walk->entry, name, length) : NULL;
    if (walk->entry && walk->entry->kind != TREE_PASSAGE) {
        walk->mount = walk->entry;
        walk->mount_length = walk->length;
    }
}

static void cut(struct walk *walk, size_t length) {
    if (walk->start) {
        walk->length = length;
        return;
    }
    start_at_real_root(walk);
    for (size_t start = 0, end; start < length; start = end) {
        walk->length = length;
        walk->length = end = walk_name_end(walk, start);
        enter(walk, walk->path + start + 1, end - start - 1);
    }
}

static size_t parent_length(const struct walk *walk, size_t end) {
    while (end > 0 && walk->path[--end] != '/') {
    }
    return end;
}

static long append(struct walk *walk, const char *name, size_t length) {
    spell_start(walk);
    if (length > NAME_MAX || walk->length + 1 + length >= PATH_MAX - 1) {
        return -ENAMETOOLONG;
    }
    char *end = walk->path + walk->length;
    *end++ = '/';
    for (size_t i = 0; i < length; i++) {
        end[i] = name[i];
    }
    walk->length += 1 + length;
    walk->last = LAST_IS_NAME;
    enter(walk, name, length);
    return 0;
}

static char *skip_slashes(char *text) {
    while (*text == '/') {
        text++;
    }
    return text;
}

/* Appends names until the path ends or reaches a `..`, which stays in the rest. */
static long append_names(struct walk *walk) {
    for (;;) {
        char *name = skip_slashes(walk->rest);
        size_t length = 0;
        while (name[length] && name[length] != '/') {
            length++;
        }
        if (length == 0) {
            return 0;
        }
        if (length == 2 && name[0] == '.' && name[1] == '.') {
            return REACHED_DOT_DOT;
        }
        if (length == 1 && name[0] == '.') {
            walk->last = LAST_IS_DOT;
            if (*skip_slashes(name + 1) == '\0') {
                return 0; /* It stays in the rest, because it makes a link before it be followed. */
            }
        } else if (append(walk, name, length) < 0) {
            return -ENAMETOOLONG;
        }
        walk->rest = name + length;
    }
}

/* ---- Links ---- */

/* Cuts the path back to the link, whose first `end` bytes it is. */
static long return_to_link(struct walk *walk, size_t end) {
    if (++walk->links > MAX_LINKS || forbids(walk, RESOLVE_NO_SYMLINKS)) {
        return -ELOOP;
    }
    return prepend(walk, walk->path + end, walk->length - end);
}

long walk_follow_link(struct walk *walk, size_t end, const char *target, size_t length) {
    long result = return_to_link(walk, end);
    if (result < 0) {
        return result;
    }
    walk->has_left_host_link = walk->mount->is_hosts;
    if (length == 0) { /* It is no link any more. */
        cut(walk, end);
        return -WALK_AGAIN;
    }
    if (target[0] != '/') {
        cut(walk, parent_length(walk, end));
    } else if (forbids(walk, RESOLVE_BENEATH)) {
        return -EXDEV;
    } else {
        start_at_root(walk);
    }
    return prepend(walk, target, length) < 0 ? -ENAMETOOLONG : -WALK_AGAIN;
}

long walk_follow_to_open_file(struct walk *walk, size_t end, uint32_t description) {
    long result = forbids(walk, RESOLVE_NO_MAGICLINKS) ? -ELOOP : return_to_link(walk, end);
    if (result < 0 || forbids(walk, RESOLVE_BENEATH | RESOLVE_IN_ROOT)) {
        return result < 0 ? result : -EXDEV;
    }
    struct description *target = description_at(description);
    if (!is_in_tree(target)) {
        current_thread()->redirection = description;
        return *walk->rest ? -ENOTDIR : -FS_REDIRECT;
    }
    start_at(walk, target);
    return -WALK_AGAIN;
}

/* ---- Going up ---- */

static long look_at_directory(struct walk *walk, struct file_status *status) {
    if (is_at_start(walk) && !walk->start->node) {
        *status = open_file_of(walk->start)->status;
        return S_ISDIR(status->mode) ? 0 : -ENOTDIR;
    }
    walk->follows = walk->trailing_slash = true;
    return layer_of(walk)->look(walk, status);
}

static bool is_at_scope(const struct walk *walk, const struct file_status *status) {
    const struct description *scope = scope_of(walk);
    return scope && walk->mount == mount_of(scope) &&
           same_file(file_identity_of(status), file_identity_of(&open_file_of(scope)->status));
}

/* The directory may have been moved since it was opened, so its layer says where it is now. */
static long leave_start(struct walk *walk) {
    if (walk->start->node && node_step_up(&walk->start_node)) {
        return 0;
    }
    bool is_deleted;
    long length = layer_of(walk)->find_path(walk, walk->path, &is_deleted);
    if (length < 0) {
        return length;
    }
    walk->start = NULL;
    cut(walk, parent_length(walk, (size_t)length));
    return 0;
}

static long step_through_dot_dot(struct walk *walk) {
    struct file_status status;
    long result = look_at_directory(walk, &status);
    if (result < 0) {
        return result;
    }
    if (!is_at_scope(walk, &status)) {
        spell_start(walk);
        if (is_at_start(walk)) {
            result = leave_start(walk);
        } else {
            cut(walk, parent_length(walk, walk->length));
        }
    } else if (forbids(walk, RESOLVE_BENEATH)) {
        return -EXDEV;
    }
    walk->rest = skip_slashes(walk->rest) + sizeof ".." - 1;
    walk->last = LAST_IS_DOT_DOT;
    return result < 0 ? result : -WALK_AGAIN;
}

/* ---- The whole ---- */

void walk_begin(struct walk *walk, const struct path *path, enum walk_mode mode) {
    walk->given = path;
    walk->mode = mode;
    walk->links = 0;
    walk->has_left_host_link = false;
    walk->last = path->text[0] == '/' ? LAST_IS_ROOT : LAST_IS_NAME;
    walk->rest = walk->text + sizeof walk->text;
    prepend(walk, path->text, path->length + 1);
    if (path->text[0] == '/') {
        start_at_root(walk);
    } else {
        start_at(walk, path->base);
    }
}

static bool has_left_first_mount(const struct walk *walk) {
    const struct description *first = walk->given->base ? walk->given->base : scope_of(walk);
    return walk->mount != (first ? mount_of(first) : tree_at(ROOT_TREE_ENTRY));
}

long walk_advance(struct walk *walk) {
    long result;
    do {
        result = append_names(walk);
        if (forbids(walk, RESOLVE_NO_XDEV) && has_left_first_mount(walk)) {
            return -EXDEV;
        }
        result = result == REACHED_DOT_DOT ? step_through_dot_dot(walk) : result;
    } while (result == -WALK_AGAIN);
    walk->trailing_slash = *walk->rest != '\0';
    walk->follows = walk->mode == WALK_FOLLOW || walk->last != LAST_IS_NAME ||
                    (walk->trailing_slash && walk->mode != WALK_NAME);
    return result;
}

long walk_check_parent(struct walk *walk) {
    size_t kept = parent_length(walk, walk->length);
    if (walk->entry || is_at_start(walk) || walk->last != LAST_IS_NAME) {
        return 0;
    }
    long result = prepend(walk, walk->path + kept, walk->length - kept);
    if (result < 0) {
        return result;
    }
    cut(walk, kept);
    struct file_status status;
    result = look_at_directory(walk, &status);
    return result < 0 ? result : walk_advance(walk);
}
