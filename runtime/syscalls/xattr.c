/* Extended attributes: every mount looks like a file system that has none. */
#include "files/paths.h"

static long refuse_for_path(guest_ptr text, int flags) {
    DECLARE_PATH(path);
    struct file_status status;
    long result = path_take(&path, AT_FDCWD, text, 0);
    result = result < 0 ? result : path_status(&path, flags, &status);
    return result < 0 ? result : -EOPNOTSUPP;
}

static long refuse_following(guest_ptr text) {
    return refuse_for_path(text, 0);
}

static long refuse_on_link(guest_ptr text) {
    return refuse_for_path(text, AT_SYMLINK_NOFOLLOW);
}

static long refuse_for_descriptor(int fd) {
    AUTO_RELEASE struct description *description = description_hold(fd);
    return description ? -EOPNOTSUPP : -EBADF;
}

#define REFUSE_FAMILY(name)                                                                        \
    long sys_##name(guest_ptr text) __attribute__((alias("refuse_following")));                    \
    long sys_l##name(guest_ptr text) __attribute__((alias("refuse_on_link")));                     \
    long sys_f##name(int fd) __attribute__((alias("refuse_for_descriptor")))

REFUSE_FAMILY(getxattr);
REFUSE_FAMILY(listxattr);
REFUSE_FAMILY(setxattr);
REFUSE_FAMILY(removexattr);
