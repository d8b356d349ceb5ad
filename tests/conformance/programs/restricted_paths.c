// openat2, and the older way to list a directory.
#include "harness.h"

#include <dirent.h>
#include <linux/openat2.h>

static void show_open(int base, const char *path, uint64_t resolve) {
    struct open_how how = {.resolve = resolve};
    int fd = -1;
    /* Linux gives up on ".." if anything on the host is renamed or mounted meanwhile. */
    int tries = 0;
    do {
        fd = (int)syscall(SYS_openat2, base, path, &how, sizeof how);
    } while (fd < 0 && errno == EAGAIN && ++tries < 100);
    char text[16] = "";
    const char *outcome =
        fd < 0 ? error_name(errno) : (read(fd, text, sizeof text - 1) < 0 ? "directory" : text);
    say("%s under %#lx: %s", path, resolve, outcome);
}

CASE(resolution_can_be_restricted) {
    static const char *const paths[] = {"file",           "inner/../file", "../file",  "..",
                                        "/file",          "relative",      "absolute", "up",
                                        "inner/back/file"};
    static const uint64_t rules[] = {0, RESOLVE_BENEATH, RESOLVE_IN_ROOT, RESOLVE_NO_SYMLINKS};
    MUST(mkdir("root", 0755));
    MUST(mkdir("root/inner", 0755));
    make_file("file", "outside");
    make_file("root/file", "inside");
    MUST(symlink("file", "root/relative"));
    MUST(symlink("/file", "root/absolute"));
    MUST(symlink("../file", "root/up"));
    MUST(symlink("..", "root/inner/back"));
    int root = MUST(open("root", O_PATH));
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        for (size_t j = 0; j < sizeof rules / sizeof *rules; j++) {
            show_open(root, paths[i], rules[j]);
        }
    }
    show_open(root, "file", RESOLVE_NO_XDEV);
    show_open(root, "/proc/version", RESOLVE_NO_XDEV);
    show_open(root, "/proc/self/cwd/file", RESOLVE_NO_MAGICLINKS);
    show_open(root, "file", RESOLVE_BENEATH | RESOLVE_IN_ROOT);
}

CASE(its_arguments_are_checked_strictly) {
    uint64_t how[4] = {O_RDONLY, 0644, 0, 0};
    SHOW(syscall(SYS_openat2, AT_FDCWD, ".", how, sizeof how));
    how[0] = O_CREAT | O_WRONLY;
    CHECK(syscall(SYS_openat2, AT_FDCWD, "new", how, sizeof how) >= 0);
    SHOW(syscall(SYS_openat2, AT_FDCWD, "new", how, 8));
    how[3] = 1;
    SHOW(syscall(SYS_openat2, AT_FDCWD, "new", how, sizeof how));
}

CASE(getdents_puts_the_type_last) {
    make_file("file", "");
    char records[PAGE];
    long size = MUST(syscall(SYS_getdents, MUST(open(".", O_RDONLY)), records, sizeof records));
    for (long at = 0; at < size;) {
        uint16_t length;
        memcpy(&length, records + at + 16, sizeof length);
        if (records[at + 18] != '.') {
            say("%s %u %d", records + at + 18, length, records[at + length - 1] == DT_REG);
        }
        at += length;
    }
}
