/* Paths on their way to fs. */
#pragma once

#include "files/transfer.h"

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

/* Puts the text in the request buffer, and returns the base's handle. */
int64_t path_prepare(const struct path *path);
int64_t path_prepare_second(const struct path *path, size_t first_length);

/* Whether the path is itself an open pipe, socket or the like, which fs does not know. */
static inline bool path_is_foreign(const struct path *path) {
    return path->length == 0 && !has_handle(path->base);
}

long path_status(const struct path *path, int flags, struct file_status *status);

long path_access(const struct path *path, int flags, int mode);
/* Returns the length of the target, which is in the request buffer. */
long path_read_link(const struct path *path);

/* Opens the path. The caller releases `*opened`, whatever the result. */
long path_open(const struct path *path, int flags, mode_t mode, struct description **opened);
