#include "tree/walk.h"

#include "tree/layer.h"

#include <linux/openat2.h>
#include <unistd.h>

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
    walk->mount = mount_of(start);
    walk->entry = start->tree_entry ? tree_at(start->tree_entry) : NULL;
    walk->mount_length = walk->length = 0;
}

/* Takes the caller's hold over. */
static void start_at_held(struct walk *walk, struct description *start) {
    description_release(&walk->held);
    walk->held = start;
    start_at(walk, start);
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
    scope = scope ? description_hold_index(index_of(scope)) : NULL;
    if (scope) {
        start_at_held(walk, scope);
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
    struct description *target = description_hold_index(description);
    if (!target) {
        return -ENOENT;
    }
    if (!is_in_tree(target)) {
        description_release(&target);
        current_thread()->redirection = description;
        return *walk->rest ? -ENOTDIR : -FS_REDIRECT;
    }
    start_at_held(walk, target);
    return -WALK_AGAIN;
}

/* ---- Going up ---- */

static long check_search(struct walk *walk) {
    walk->follows = walk->trailing_slash = true;
    return layer_of(walk)->access(walk, X_OK, false);
}

/* Gives 1 if it is, and 0 if it is not. */
static long is_at_scope(struct walk *walk) {
    const struct description *scope = scope_of(walk);
    if (!scope || walk->mount != mount_of(scope)) {
        return 0;
    }
    struct file_identity identity = file_identity_of(&open_file_of(scope)->status);
    struct file_status status;
    walk->follows = walk->trailing_slash = true;
    long result = layer_of(walk)->look(walk, &status);
    return result < 0 ? result : same_file(file_identity_of(&status), identity);
}

/* An open directory may have been moved or removed since, so its layer finds the parent. */
static long go_up(struct walk *walk) {
    spell_start(walk);
    if (!is_at_start(walk)) {
        long result = check_search(walk);
        if (result == 0) {
            cut(walk, parent_length(walk, walk->length));
        }
        return result;
    }
    struct description *parent = NULL;
    long result = layer_of(walk)->open_parent(walk, &parent);
    if (result < 0) {
        description_release(&parent);
        return result;
    }
    start_at_held(walk, parent);
    return 0;
}

static long step_through_dot_dot(struct walk *walk) {
    long result = is_at_scope(walk);
    if (result > 0 && forbids(walk, RESOLVE_BENEATH)) {
        return -EXDEV;
    }
    result = result == 0 ? go_up(walk) : result;
    if (result < 0) {
        return result;
    }
    walk->rest = skip_slashes(walk->rest) + sizeof ".." - 1;
    walk->last = LAST_IS_DOT_DOT;
    return -WALK_AGAIN;
}

/* ---- The whole ---- */

void walk_begin(struct walk *walk, const struct path *path, enum walk_mode mode) {
    walk->given = path;
    walk->mode = mode;
    walk->links = 0;
    walk->held = NULL;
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

void walk_end(struct walk *walk) {
    description_release(&walk->held);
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
        if (result == REACHED_DOT_DOT) {
            result = step_through_dot_dot(walk);
        } else if (result == 0 && walk->last == LAST_IS_DOT) {
            result = check_search(walk);
        }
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
    result = check_search(walk);
    return result < 0 ? result : walk_advance(walk);
}
