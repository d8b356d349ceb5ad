// Extended attributes in the user namespace.
#include "harness.h"

#include <sys/xattr.h>

#ifndef SYS_setxattrat
#define SYS_setxattrat 463
#define SYS_getxattrat 464
#define SYS_listxattrat 465
#define SYS_removexattrat 466
#endif

static char bytes[256];

static int open_with_attributes(void) {
    int fd = open_new("file", "");
    if (fgetxattr(fd, "user.none", NULL, 0) < 0 && errno == EOPNOTSUPP) {
        skip("user attributes on the tests' file system");
    }
    return fd;
}

CASE(attributes_are_set_read_and_removed) {
    int fd = open_with_attributes();
    SHOW(setxattr("file", "user.colour", "red", 3, XATTR_REPLACE));
    SHOW(setxattr("file", "user.colour", "red", 3, XATTR_CREATE));
    SHOW(fsetxattr(fd, "user.colour", "blue", 4, XATTR_CREATE));
    SHOW(fsetxattr(fd, "user.colour", "a\0b", 3, 0));
    SHOW(getxattr("file", "user.colour", NULL, 0));
    SHOW(getxattr("file", "user.colour", bytes, 2));
    show_bytes("value", bytes, fgetxattr(fd, "user.colour", bytes, sizeof bytes));
    SHOW(listxattr("file", NULL, 0));
    SHOW(listxattr("file", bytes, 2));
    show_bytes("names", bytes, flistxattr(fd, bytes, sizeof bytes));
    SHOW(removexattr("file", "user.colour"));
    SHOW(fremovexattr(fd, "user.colour"));
    SHOW(getxattr("file", "user.colour", bytes, sizeof bytes));
    SHOW(getxattr("missing", "user.colour", bytes, sizeof bytes));
    SHOW(getxattr("file", "", bytes, sizeof bytes));
    SHOW(setxattr("file", "user.bad", bad_pointer(), 4, 0));
    SHOW(setxattr("file", "user.huge", map_anonymous(MEBIBYTE), MEBIBYTE, 0));
}

CASE(links_are_followed_unless_asked) {
    open_with_attributes();
    MUST(symlink("file", "link"));
    SHOW(setxattr("link", "user.a", "1", 1, 0));
    SHOW(lsetxattr("link", "user.a", "1", 1, 0));
    SHOW(lgetxattr("link", "user.a", bytes, sizeof bytes));
    SHOW(lgetxattr("file", "user.a", bytes, sizeof bytes));
    SHOW(llistxattr("link", bytes, sizeof bytes));
    SHOW(lremovexattr("file", "user.a"));
}

CASE(the_at_calls_do_the_same) {
    open_with_attributes();
    struct {
        const void *value;
        uint32_t size;
        uint32_t flags;
    } arguments = {"value", 5, 0};
    if (syscall(SYS_setxattrat, AT_FDCWD, "file", 0, "user.a", &arguments, sizeof arguments) < 0 &&
        errno == ENOSYS) {
        skip("setxattrat, of Linux 6.13");
    }
    arguments.value = bytes;
    show_bytes(
        "value", bytes,
        syscall(SYS_getxattrat, AT_FDCWD, "file", 0, "user.a", &arguments, sizeof arguments));
    SHOW(syscall(SYS_getxattrat, AT_FDCWD, "file", 0, "user.a", &arguments, 8));
    show_bytes("names", bytes, syscall(SYS_listxattrat, AT_FDCWD, "file", 0, bytes, sizeof bytes));
    SHOW(syscall(SYS_removexattrat, AT_FDCWD, "file", 1, "user.a"));
    SHOW(syscall(SYS_removexattrat, AT_FDCWD, "file", AT_SYMLINK_NOFOLLOW, "user.a"));
}
