/*
 * Path resolution. A walk appends names without looking at them, and follows the tree of mounts as
 * it goes. That gives a mount and a plain path, on which the mount's layer then acts. A layer that
 * meets a link hands its target back, and the walk goes on from there. So a path without links or
 * `..` costs at most one request, however deep it is.
 *
 *     DECLARE_WALK(walk, path, mode);
 *     long result = -WALK_AGAIN;
 *     while (walk_next(&walk, &result)) {
 *         result = layer_of(&walk)->act(&walk);
 *     }
 */
#pragma once

#include "tree/mounts.h"
#include "tree/paths.h"

enum {
    WALK_AGAIN = 1002 /* a result beyond every errno, and beyond those of fs */
};

enum walk_mode {
    WALK_FOLLOW,
    WALK_NO_FOLLOW, /* unless the path ends with a slash */
    WALK_NAME,      /* the name itself, as mkdir and unlink take it */
};

enum last_name {
    LAST_IS_NAME,
    LAST_IS_DOT,
    LAST_IS_DOT_DOT,
    LAST_IS_ROOT,
};

struct walk {
    /* What is still to be walked lies at its end, on the page that the rest begins on. */
    char text[3 * PATH_MAX];
    char *rest;
    const struct path *given;
    enum walk_mode mode;
    int links;
    bool has_left_host_link; /* The last link was in a mount of the type `host`. */

    /* The rest is for layers. */
    const struct tree_entry *mount;
    const struct tree_entry *entry; /* the tree's at exactly this path, if any */
    /* Where the path starts, or NULL for the sandbox's root. No mount lies beneath a start. */
    struct description *start;
    struct description *held; /* the start, if it is not the given path's base */
    enum last_name last;
    bool follows;
    bool trailing_slash;
    size_t mount_length; /* how much of the path names the mount; 0 after a start */
    size_t length;
    char path[PATH_MAX + 1]; /* a slash before each name */
};

void walk_begin(struct walk *walk, const struct path *path, enum walk_mode mode);
void walk_end(struct walk *walk);

#define DECLARE_WALK(name, path, mode)                                                             \
    __attribute__((cleanup(walk_end))) struct walk name;                                           \
    walk_begin(&(name), path, mode)

/* Goes to the path's end. It may be called again there. */
long walk_advance(struct walk *walk);

/* Whether a layer is to act, which is so after -WALK_AGAIN unless the walk then fails. */
static inline bool walk_next(struct walk *walk, long *result) {
    return *result == -WALK_AGAIN && (*result = walk_advance(walk)) == 0;
}

/* 0 if the last name's parent is a directory that may be searched. It may give -WALK_AGAIN. */
long walk_check_parent(struct walk *walk);

/*
 * For layers: the first `end` bytes of the path are a link. Each gives -WALK_AGAIN or an error. A
 * link to an open file that is not in the tree gives -FS_REDIRECT, and the thread's `redirection`
 * names it.
 */
long walk_follow_link(struct walk *walk, size_t end, const char *target, size_t length);
long walk_follow_to_open_file(struct walk *walk, size_t end, uint32_t description);

/* Whether the path is the start itself. */
static inline bool is_at_start(const struct walk *walk) {
    return walk->start && walk->length == 0;
}

/* Where the name ends that follows the slash at `start`. */
static inline size_t walk_name_end(const struct walk *walk, size_t start) {
    size_t end = start + 1;
    while (end < walk->length && walk->path[end] != '/') {
        end++;
    }
    return end;
}
