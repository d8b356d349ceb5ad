/* Extended attributes. */
#include "requests.h"
#include "text.h"
#include "tree/paths.h"

#include <linux/limits.h>
#include <sys/xattr.h>

enum {
    PATH_FLAGS = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH,
    OPEN_FILE = -1, /* in place of the flags: the descriptor itself is meant */
};

struct target {
    int fd;
    guest_ptr text;
    int flags;
};

/* In the layout of struct xattr_args. */
struct value {
    guest_ptr bytes;
    uint32_t size;
    uint32_t flags;
};

static long take_name(struct attribute_call *call, guest_ptr name) {
    long length = guarded_copy_text(call->name, name, sizeof call->name);
    if (length <= 0 || length > XATTR_NAME_MAX) {
        return length < 0 ? length : -ERANGE;
    }
    return 0;
}

static long use(struct target target, const struct attribute_call *call) {
    DECLARE_PATH(path);
    bool is_open = target.flags == OPEN_FILE;
    int flags = is_open ? 0 : target.flags;
    long result = is_open ? path_of_descriptor(&path, target.fd)
                          : path_take(&path, target.fd, target.text, flags);
    result = result < 0 ? result : path_use_attribute(&path, flags, call);
    if (result == -FS_REDIRECT) {
        return call->kind == ATTRIBUTE_LIST ? 0 : -EOPNOTSUPP;
    }
    return result;
}

static long store_reply(long size, guest_ptr bytes, size_t room) {
    if (size <= 0 || room == 0) {
        return size;
    }
    if ((size_t)size > room) {
        return -ERANGE;
    }
    return copy_out(bytes, request_buffer(), (size_t)size) < 0 ? -EFAULT : size;
}

static long getxattr_on(struct target target, guest_ptr name, guest_ptr bytes, size_t size) {
    struct attribute_call call = {.kind = ATTRIBUTE_GET, .size = smaller(size, XATTR_SIZE_MAX)};
    long result = take_name(&call, name);
    return result < 0 ? result : store_reply(use(target, &call), bytes, size);
}

static long listxattr_on(struct target target, guest_ptr bytes, size_t size) {
    return store_reply(use(target, &(struct attribute_call){.kind = ATTRIBUTE_LIST}), bytes, size);
}

static long setxattr_on(struct target target, guest_ptr name, guest_ptr bytes, size_t size,
                        int mode) {
    struct attribute_call call = {
        .kind = ATTRIBUTE_SET, .flags = mode, .value = bytes, .size = size};
    long result = mode & ~(XATTR_CREATE | XATTR_REPLACE) ? -EINVAL : take_name(&call, name);
    if (result < 0 || size > XATTR_SIZE_MAX) {
        return result < 0 ? result : -E2BIG;
    }
    return use(target, &call);
}

static long removexattr_on(struct target target, guest_ptr name) {
    struct attribute_call call = {.kind = ATTRIBUTE_REMOVE};
    long result = take_name(&call, name);
    return result < 0 ? result : use(target, &call);
}

long sys_getxattr(guest_ptr text, guest_ptr name, guest_ptr bytes, size_t size) {
    return getxattr_on((struct target){AT_FDCWD, text, 0}, name, bytes, size);
}

long sys_lgetxattr(guest_ptr text, guest_ptr name, guest_ptr bytes, size_t size) {
    return getxattr_on((struct target){AT_FDCWD, text, AT_SYMLINK_NOFOLLOW}, name, bytes, size);
}

long sys_fgetxattr(int fd, guest_ptr name, guest_ptr bytes, size_t size) {
    return getxattr_on((struct target){fd, 0, OPEN_FILE}, name, bytes, size);
}

long sys_listxattr(guest_ptr text, guest_ptr bytes, size_t size) {
    return listxattr_on((struct target){AT_FDCWD, text, 0}, bytes, size);
}

long sys_llistxattr(guest_ptr text, guest_ptr bytes, size_t size) {
    return listxattr_on((struct target){AT_FDCWD, text, AT_SYMLINK_NOFOLLOW}, bytes, size);
}

long sys_flistxattr(int fd, guest_ptr bytes, size_t size) {
    return listxattr_on((struct target){fd, 0, OPEN_FILE}, bytes, size);
}

long sys_setxattr(guest_ptr text, guest_ptr name, guest_ptr bytes, size_t size, int mode) {
    return setxattr_on((struct target){AT_FDCWD, text, 0}, name, bytes, size, mode);
}

long sys_lsetxattr(guest_ptr text, guest_ptr name, guest_ptr bytes, size_t size, int mode) {
    return setxattr_on((struct target){AT_FDCWD, text, AT_SYMLINK_NOFOLLOW}, name, bytes, size,
                       mode);
}

long sys_fsetxattr(int fd, guest_ptr name, guest_ptr bytes, size_t size, int mode) {
    return setxattr_on((struct target){fd, 0, OPEN_FILE}, name, bytes, size, mode);
}

long sys_removexattr(guest_ptr text, guest_ptr name) {
    return removexattr_on((struct target){AT_FDCWD, text, 0}, name);
}

long sys_lremovexattr(guest_ptr text, guest_ptr name) {
    return removexattr_on((struct target){AT_FDCWD, text, AT_SYMLINK_NOFOLLOW}, name);
}

long sys_fremovexattr(int fd, guest_ptr name) {
    return removexattr_on((struct target){fd, 0, OPEN_FILE}, name);
}

long sys_getxattrat(int fd, guest_ptr text, unsigned flags, guest_ptr name, guest_ptr address,
                    size_t size) {
    struct value value;
    long result = copy_in_growing(&value, sizeof value, address, size, sizeof value);
    if (result < 0 || value.flags || flags & ~PATH_FLAGS) {
        return result < 0 ? result : -EINVAL;
    }
    return getxattr_on((struct target){fd, text, (int)flags}, name, value.bytes, value.size);
}

long sys_setxattrat(int fd, guest_ptr text, unsigned flags, guest_ptr name, guest_ptr address,
                    size_t size) {
    struct value value;
    long result = flags & ~PATH_FLAGS
                      ? -EINVAL
                      : copy_in_growing(&value, sizeof value, address, size, sizeof value);
    return result < 0 ? result
                      : setxattr_on((struct target){fd, text, (int)flags}, name, value.bytes,
                                    value.size, (int)value.flags);
}

long sys_listxattrat(int fd, guest_ptr text, unsigned flags, guest_ptr bytes, size_t size) {
    return flags & ~PATH_FLAGS ? -EINVAL
                               : listxattr_on((struct target){fd, text, (int)flags}, bytes, size);
}

long sys_removexattrat(int fd, guest_ptr text, unsigned flags, guest_ptr name) {
    return flags & ~PATH_FLAGS ? -EINVAL
                               : removexattr_on((struct target){fd, text, (int)flags}, name);
}
