/* What syscalls do with a path. */
#pragma once

#include "files/transfer.h"

#include <sys/statfs.h>

/* A path and the directory that it starts from. */
struct path {
    /* Held. NULL for an absolute path. With an empty text, it is the file itself. */
    struct description *base;
    uint32_t restrictions; /* the RESOLVE_ flags of openat2 */
    size_t length;
    char text[PATH_MAX];
};

void path_release(struct path *path);

/* Declares a path whose base is released at the end of the scope. */
#define DECLARE_PATH(name)                                                                         \
    __attribute__((cleanup(path_release))) struct path name;                                       \
    (name).restrictions = 0;                                                                       \
    (name).base = NULL

/* Takes the program's arguments. An empty text needs AT_EMPTY_PATH in `flags`. */
long path_take(struct path *path, int directory_fd, guest_ptr text, int flags);

/* The path that is an open file. O_PATH descriptors count as closed. */
long path_of_descriptor(struct path *path, int fd);

/* As stat shows it. */
static inline uint64_t encode_device(uint64_t major, uint64_t minor) {
    return (minor & 0xff) | major << 8 | (minor & ~0xffULL) << 12;
}

struct change {
    enum {
        CHANGE_MODE,
        CHANGE_OWNER,
        CHANGE_TIMES
    } kind;
    mode_t mode;
    struct identity owner; /* -1 leaves an ID as it is */
    struct timespec times[2];
};

/* A value or a list comes back in the request buffer. */
struct attribute_call {
    enum {
        ATTRIBUTE_GET,
        ATTRIBUTE_LIST,
        ATTRIBUTE_SET,
        ATTRIBUTE_REMOVE
    } kind;
    int flags; /* XATTR_CREATE or XATTR_REPLACE */
    guest_ptr value;
    size_t size;
    char name[XATTR_NAME_MAX + 1];
};

/*
 * `flags` may have AT_SYMLINK_NOFOLLOW. Where the path is, or leads to, a pipe, a socket or another
 * open file that is not in the tree, most of these give -FS_REDIRECT, and `path_redirection` says
 * which.
 */

long path_status(const struct path *path, int flags, struct file_status *status);
long path_access(const struct path *path, int flags, int mode);
long path_stat_filesystem(const struct path *path, struct statfs *status);
/* Returns the target's length. */
long path_read_link(const struct path *path, char target[PATH_MAX]);

/* Opens the path. The caller releases `*opened`, whatever the result. */
long path_open(const struct path *path, int flags, mode_t mode, struct description **opened);

/* The mode has the file's type. Only a symbolic link has a target. */
long path_make(const struct path *path, mode_t mode, const struct path *link_target);

/* Makes a socket's name. Returns 1 if fs has also bound it on the host, for the channel. */
long path_bind_socket(const struct path *path, int type, uint32_t channel);

long path_remove(const struct path *path, bool directory);
long path_rename(const struct path *from, const struct path *to, unsigned flags);
long path_link(const struct path *existing, int flags, const struct path *added);

long path_change(const struct path *path, int flags, const struct change *change);
long path_use_attribute(const struct path *path, int flags, const struct attribute_call *call);
long path_watch(const struct path *path, const struct description *watcher, uint32_t mask);
long path_offer_socket(const struct path *path, uint32_t channel);

static inline uint32_t path_redirection(void) {
    return current_thread()->redirection;
}

/* Where an open file of the tree is now, as this process would spell it. Returns the length. */
long path_of_open_file(struct description *file, char path[PATH_MAX], bool *is_deleted);
