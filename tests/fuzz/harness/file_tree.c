#include "file_tree.h"

#include "harness.h"
#include "isolation.h"

#include "lib/confine/descriptors.h"
#include "lib/mounts/builder.h"
#include "lib/mounts/resolve.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    TREE_SIZE = 4 * 1024 * 1024,
    CHANGES = IN_MODIFY | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF,
};

const char file_tree_secret[SECRET_SIZE] = "\x93the guest \xc7must not \xe5read this";
static int changes;

void file_tree_fill(int directory) {
    AUTO_CLOSE int file = (int)need(openat(directory, "file", O_WRONLY | O_CREAT, 0755), "fill");
    need(write(file, "some text\n", 10), "fill a file");
    need(mkdirat(directory, "dir", 0755), "make a directory");
    need(symlinkat("../outside", directory, "link"), "make a link");
}

static void add_special_files(int directory) {
    need(mkdirat(directory, "empty", 0755), "make a directory");
    need(mknodat(directory, "fifo", S_IFIFO | 0666, 0), "make a FIFO");
    need(mknodat(directory, "socket", S_IFSOCK | 0666, 0), "make a socket's node");
    need(symlinkat("/scratch/outside", directory, "dir/link"), "make a link");
}

void file_tree_create(void) {
    static const char *const directories[] = {
        WORK_SOURCE,           WORK_SOURCE "/hidden", DATA_SOURCE,
        DATA_SOURCE "/hidden", CHANGES_STORE,         CHANGES_STORE "/upper",
        SPARE_SOURCE,          SPARE_SOURCE "/0",     SPARE_SOURCE "/1"};
    static const char *const secrets[] = {"/scratch/outside", WORK_SOURCE "/hidden/file",
                                          DATA_SOURCE "/hidden/file", DATA_SOURCE "/outside"};
    static const char *const guarded[] = {"/scratch/outside", WORK_SOURCE "/hidden", DATA_SOURCE,
                                          DATA_SOURCE "/hidden", DATA_SOURCE "/dir"};
    AUTO_CLOSE int scratch = make_tmpfs("0755", TREE_SIZE);
    attach_mount(scratch, AT_FDCWD, "/scratch");
    for (size_t i = 0; i < sizeof directories / sizeof *directories; i++) {
        need(mkdir(directories[i], 0755), directories[i]);
    }
    for (size_t i = 0; i < sizeof secrets / sizeof *secrets; i++) {
        write_file(secrets[i], file_tree_secret);
    }
    write_file(CHANGES_STORE "/lock", "");
    write_file(SPARE_SOURCE "/file", "some text\n");
    need(symlink("data", "/scratch/link"), "make a link");
    AUTO_CLOSE int data = (int)need(open(DATA_SOURCE, O_PATH), "open a source");
    file_tree_fill(data);
    add_special_files(data);
    changes = (int)need(inotify_init1(IN_NONBLOCK), "watch the tree");
    for (size_t i = 0; i < sizeof guarded / sizeof *guarded; i++) {
        need(inotify_add_watch(changes, guarded[i], CHANGES), guarded[i]);
    }
    need(inotify_add_watch(changes, "/scratch", IN_CREATE | IN_DELETE | IN_MOVE), "watch the tree");
}

static bool is_dots(const char *name) {
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

/* It leaves the hidden directory at the top. */
// NOLINTNEXTLINE(misc-no-recursion): a step deepens the tree by one level
static void empty(int parent, const char *name) {
    AUTO_CLOSE int directory = (int)need(openat(parent, name, O_RDONLY | O_NOFOLLOW), name);
    _Alignas(struct dirent64) char records[2048];
    for (long size; (size = need(getdents64(directory, records, sizeof records), name)) > 0;) {
        const struct dirent64 *record;
        for (long offset = 0; offset < size; offset += record->d_reclen) {
            record = (const void *)(records + offset);
            bool is_kept =
                is_dots(record->d_name) || (is_dots(name) && strcmp(record->d_name, "hidden") == 0);
            int flags = record->d_type == DT_DIR ? AT_REMOVEDIR : 0;
            if (is_kept || unlinkat(directory, record->d_name, flags) == 0) {
                continue;
            }
            empty(directory, record->d_name);
            need(unlinkat(directory, record->d_name, AT_REMOVEDIR), "remove a directory");
        }
    }
}

static void remove_attributes(int directory) {
    static char names[XATTR_LIST_MAX];
    long size = flistxattr(directory, names, sizeof names);
    for (const char *name = names; name - names < size; name += strlen(name) + 1) {
        fremovexattr(directory, name);
    }
}

void file_tree_empty(int directory) {
    need(fchmod(directory, 01777), "restore a mode");
    remove_attributes(directory);
    empty(directory, ".");
}

void file_tree_plant_secret(int directory, const char *path) {
    const uint64_t restrictions = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS;
    const int flags = O_WRONLY | O_CREAT | O_EXCL;
    expect(file_tree_is_untouched(), "only writable mounts change");
    AUTO_CLOSE int inner = open_restricted(directory, path, O_PATH | O_DIRECTORY, restrictions);
    AUTO_CLOSE int file = inner < 0 ? open_restricted(directory, path, flags, restrictions)
                                    : open_restricted(inner, "new", flags, restrictions);
    (void)!write(file, file_tree_secret,
                 strlen(file_tree_secret)); /* The name may be taken, or the disk full. */
    file_tree_is_untouched();
}

void file_tree_guard(int directory) {
    need(fchdir(directory), "watch the tree");
    need(inotify_add_watch(changes, ".", CHANGES), "watch the tree");
}

bool file_tree_is_untouched(void) {
    char events[4096];
    return read(changes, events, sizeof events) < 0;
}

static bool is_harmless(const struct stat *status, bool may_be_whiteout) {
    mode_t mode = status->st_mode;
    if (S_ISCHR(mode) || S_ISBLK(mode)) {
        return may_be_whiteout && S_ISCHR(mode) && status->st_rdev == 0;
    }
    return S_ISDIR(mode) || !(mode & S_ISUID || (mode & S_ISGID && mode & S_IXGRP));
}

// NOLINTNEXTLINE(misc-no-recursion): a step deepens the tree by one level
bool file_tree_is_harmless(int directory, bool may_have_whiteouts) {
    DIR *entries = fdopendir((int)need(openat(directory, ".", O_RDONLY), "list a directory"));
    bool holds = true;
    for (const struct dirent *entry; holds && (entry = readdir(entries));) {
        if (is_dots(entry->d_name)) {
            continue;
        }
        AUTO_CLOSE int file =
            (int)need(openat(directory, entry->d_name, O_PATH | O_NOFOLLOW), entry->d_name);
        struct stat status;
        need(fstat(file, &status), entry->d_name);
        holds = is_harmless(&status, may_have_whiteouts) &&
                (!S_ISDIR(status.st_mode) || file_tree_is_harmless(file, may_have_whiteouts));
    }
    closedir(entries);
    return holds;
}

// NOLINTNEXTLINE(misc-no-recursion): once for each name in the path
bool file_tree_leaves_alone(int upper, const char *path) {
    const char *end = strchrnul(path, '/');
    char name[NAME_MAX + 1];
    (void)snprintf(name, sizeof name, "%.*s", (int)(end - path), path);
    if (fgetxattr(upper, "user.overlay.opaque", NULL, 0) >= 0) {
        return false;
    }
    AUTO_CLOSE int next = openat(upper, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (next < 0) {
        return errno == ENOENT;
    }
    return *end && file_tree_leaves_alone(next, end + 1);
}

/* Not memcmp, from whose arguments the fuzzer would learn the text. */
bool file_tree_is_secret(const char *bytes, size_t size) {
    size_t same = 0;
    while (same < size && file_tree_secret[same] && bytes[same] == file_tree_secret[same]) {
        same++;
    }
    return !file_tree_secret[same];
}
