// Reading and changing modes, owners, times and sizes.
#include "harness.h"

#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

static void show_mode(const char *path) {
    say("%s has mode %o", path, stat_path(path).st_mode);
}

static void show_times(const char *path) {
    struct stat status = stat_path(path);
    say("%s: accessed %ld.%09ld, modified %ld.%09ld", path, status.st_atim.tv_sec,
        status.st_atim.tv_nsec, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

CASE(every_stat_call_agrees) {
    int fd = open_new("file", "hello");
    MUST(symlink("file", "link"));
    struct stat all[5] = {0};
    SHOW(syscall(SYS_stat, "link", &all[0]));
    SHOW(syscall(SYS_lstat, "file", &all[1]));
    SHOW(syscall(SYS_fstat, fd, &all[2]));
    SHOW(syscall(SYS_newfstatat, AT_FDCWD, "link", &all[3], 0));
    SHOW(syscall(SYS_newfstatat, fd, "", &all[4], AT_EMPTY_PATH));
    for (int index = 1; index < 5; index++) {
        CHECK(memcmp(&all[0], &all[index], sizeof all[0]) == 0);
    }
    say("mode %o, size %ld, links %lu, block size %ld", all[0].st_mode, all[0].st_size,
        all[0].st_nlink, all[0].st_blksize);
    CHECK(all[0].st_uid == geteuid() && all[0].st_gid == getegid());
    show_mode("link");
}

CASE(statx_agrees_with_stat) {
    int fd = open_new("file", "hello");
    MUST(symlink("file", "link"));
    struct stat plain = stat_fd(fd);
    struct statx wide;
    SHOW(statx(AT_FDCWD, "link", 0, STATX_BASIC_STATS, &wide));
    SHOW(wide.stx_mask & STATX_BASIC_STATS);
    CHECK(wide.stx_ino == plain.st_ino && wide.stx_mode == plain.st_mode);
    CHECK(makedev(wide.stx_dev_major, wide.stx_dev_minor) == plain.st_dev);
    CHECK(wide.stx_mtime.tv_nsec == plain.st_mtim.tv_nsec);
    SHOW(statx(AT_FDCWD, "link", AT_SYMLINK_NOFOLLOW, STATX_TYPE, &wide));
    SHOW(S_ISLNK(wide.stx_mode));
    SHOW(statx(fd, "", AT_EMPTY_PATH, STATX_SIZE, &wide));
    SHOW(wide.stx_size);
    SHOW(statx(STDOUT_FILENO, "", AT_EMPTY_PATH, STATX_TYPE, &wide));
    SHOW(S_ISFIFO(wide.stx_mode));
    SHOW(statx(fd, "", 0, STATX_SIZE, &wide));
    SHOW(statx(AT_FDCWD, "file", 0, STATX_SIZE, bad_pointer()));
}

CASE(stat_checks_its_arguments) {
    struct stat status;
    SHOW(stat("missing", &status));
    SHOW(stat(".", bad_pointer()));
    SHOW(stat(bad_pointer(), &status));
    SHOW(syscall(SYS_fstat, STDOUT_FILENO, bad_pointer()));
    SHOW(fstatat(AT_FDCWD, ".", &status, 0x1));
    SHOW(fstatat(AT_FDCWD, "", &status, AT_EMPTY_PATH));
    SHOW(S_ISDIR(status.st_mode));
}

CASE(repeated_stats_follow_changes) {
    int fd = open_new("file", "");
    MUST(link("file", "alias"));
    for (int size = 0; size < HOT; size++) {
        REQUIRE(stat_path("file").st_size == size && stat_path("alias").st_size == size);
        MUST(write(fd, "x", 1));
    }
    MUST(fchmod(fd, 0600));
    show_mode("alias");
    MUST(truncate("file", 3));
    SHOW(stat_path("alias").st_size);
    SHOW(stat_fd(fd).st_size);
    SHOW(stat_path(".").st_nlink);
    MUST(mkdir("dir", 0755));
    SHOW(stat_path(".").st_nlink);
}

static void create_under_inherited_umask(void) {
    MUST(creat("inherited", 0666));
    SHOW(umask(0777));
}

CASE(umask_limits_new_modes) {
    SHOW(umask(027));
    MUST(creat("file", 0777));
    MUST(mkdir("dir", 0777));
    run_in_child(create_under_inherited_umask);
    SHOW(umask(0));
    MUST(creat("open", 0666));
    MUST(mkdir("sticky", 01777));
    show_mode("file");
    show_mode("dir");
    show_mode("inherited");
    show_mode("open");
    show_mode("sticky");
}

CASE(chmod_follows_links) {
    int fd = open_new("file", "");
    MUST(symlink("file", "link"));
    SHOW(chmod("link", 0751));
    show_mode("file");
    SHOW(fchmod(fd, 0400));
    show_mode("file");
    SHOW(syscall(SYS_fchmodat, AT_FDCWD, "file", 0640));
    show_mode("file");
    SHOW(chmod("missing", 0600));
    SHOW(chmod(bad_pointer(), 0600));
}

CASE(libc_changes_a_mode_without_following_links) {
    make_file("file", "");
    MUST(symlink("file", "link"));
    SHOW(fchmodat(AT_FDCWD, "file", 0600, AT_SYMLINK_NOFOLLOW));
    SHOW(fchmodat(AT_FDCWD, "link", 0700, AT_SYMLINK_NOFOLLOW));
    show_mode("file");
}

CASE(fchmodat2_takes_flags) {
    int fd = open_new("file", "");
    MUST(symlink("file", "link"));
    if (syscall(SYS_fchmodat2, AT_FDCWD, "file", 0600, 0) < 0 && errno == ENOSYS) {
        skip("fchmodat2, which needs Linux 6.6");
    }
    show_mode("file");
    SHOW(syscall(SYS_fchmodat2, AT_FDCWD, "link", 0700, AT_SYMLINK_NOFOLLOW));
    SHOW(syscall(SYS_fchmodat2, AT_FDCWD, "file", 0700, 0x1));
    SHOW(syscall(SYS_fchmodat2, fd, "", 0640, AT_EMPTY_PATH));
    show_mode("file");
}

CASE(chown_to_the_present_owner_succeeds) {
    int fd = open_new("file", "");
    MUST(symlink("missing", "dangling"));
    SHOW(chown("file", getuid(), getgid()));
    SHOW(fchown(fd, -1, -1));
    SHOW(chown("dangling", getuid(), -1));
    SHOW(lchown("dangling", getuid(), -1));
    SHOW(fchownat(AT_FDCWD, "dangling", -1, getgid(), AT_SYMLINK_NOFOLLOW));
    SHOW(fchownat(fd, "", -1, getgid(), AT_EMPTY_PATH));
    SHOW(fchownat(AT_FDCWD, "file", -1, -1, 0x1));
}

CASE(utimensat_sets_or_omits_each_time) {
    int fd = open_new("file", "");
    MUST(symlink("file", "link"));
    struct timespec both[] = {{1000, 1}, {2000, 999999999}};
    struct timespec second[] = {{0, UTIME_OMIT}, {3000, 5}};
    struct timespec invalid[] = {{0, 1000000000}, {0, 0}};
    SHOW(utimensat(AT_FDCWD, "link", both, 0));
    show_times("file");
    SHOW(futimens(fd, second));
    show_times("file");
    SHOW(utimensat(AT_FDCWD, "link", both, AT_SYMLINK_NOFOLLOW));
    show_times("link");
    show_times("file");
    SHOW(utimensat(AT_FDCWD, "file", invalid, 0));
    SHOW(utimensat(AT_FDCWD, "file", bad_pointer(), 0));
    SHOW(utimensat(AT_FDCWD, "missing", NULL, 0));
    SHOW(utimensat(AT_FDCWD, "file", NULL, 0));
    CHECK(labs(stat_fd(fd).st_mtime - time(NULL)) < 60);
}

CASE(older_time_calls_convert_their_units) {
    make_file("file", "");
    struct timeval micro[] = {{10, 1}, {20, 999999}};
    struct timeval invalid[] = {{10, 1000000}, {20, 0}};
    struct utimbuf seconds = {30, 40};
    SHOW(syscall(SYS_utimes, "file", micro));
    show_times("file");
    SHOW(syscall(SYS_utime, "file", &seconds));
    show_times("file");
    SHOW(syscall(SYS_futimesat, MUST(open(".", O_RDONLY)), "file", micro));
    show_times("file");
    SHOW(syscall(SYS_utimes, "file", invalid));
    SHOW(syscall(SYS_utime, "file", bad_pointer()));
}

CASE(writing_updates_modification_times) {
    int fd = open_new("file", "");
    struct timespec old[] = {{1000, 0}, {1000, 0}};
    MUST(futimens(fd, old));
    MUST(utimensat(AT_FDCWD, ".", old, 0));
    SHOW(stat_path("file").st_mtime);
    SHOW(stat_path(".").st_mtime);
    MUST(write(fd, "x", 1));
    make_file("other", "");
    CHECK(stat_path("file").st_mtime > 1000);
    CHECK(stat_path(".").st_mtime > 1000);
}

CASE(access_checks_modes_and_flags) {
    make_file("file", "");
    MUST(symlink("missing", "dangling"));
    SHOW(access("file", R_OK | W_OK));
    SHOW(access("file", X_OK));
    SHOW(access("file", 0x10));
    SHOW(access("dangling", F_OK));
    SHOW(syscall(SYS_faccessat, AT_FDCWD, ".", X_OK));
    SHOW(syscall(SYS_faccessat2, AT_FDCWD, "dangling", F_OK, AT_SYMLINK_NOFOLLOW));
    SHOW(syscall(SYS_faccessat2, AT_FDCWD, "file", R_OK, AT_EACCESS));
    SHOW(syscall(SYS_faccessat2, AT_FDCWD, "file", R_OK, 0x1));
    SHOW(access(bad_pointer(), F_OK));
}

CASE(statfs_describes_the_file_system) {
    struct statfs by_path;
    struct statfs by_fd;
    SHOW(statfs(".", &by_path));
    SHOW(fstatfs(open_new("file", ""), &by_fd));
    SHOW(by_path.f_type);
    SHOW(by_path.f_bsize);
    SHOW(by_path.f_namelen);
    CHECK(by_fd.f_type == by_path.f_type && by_fd.f_blocks > 0);
    SHOW(statfs("missing", &by_path));
    SHOW(statfs(".", bad_pointer()));
    SHOW(fstatfs(CLOSED_FD, &by_fd));
}

// No file system knows this namespace, so Linux too answers EOPNOTSUPP.
CASE(unsupported_extended_attributes_are_refused) {
    int fd = open_new("file", "");
    char buffer[PAGE];
    SHOW(setxattr("file", "unknown.name", "x", 1, 0));
    SHOW(lsetxattr("file", "unknown.name", "x", 1, 0));
    SHOW(fsetxattr(fd, "unknown.name", "x", 1, 0));
    SHOW(getxattr("file", "unknown.name", buffer, sizeof buffer));
    SHOW(lgetxattr("file", "unknown.name", buffer, sizeof buffer));
    SHOW(fgetxattr(fd, "unknown.name", buffer, sizeof buffer));
    SHOW(removexattr("file", "unknown.name"));
    SHOW(lremovexattr("file", "unknown.name"));
    SHOW(fremovexattr(fd, "unknown.name"));
    CHECK(listxattr("file", buffer, sizeof buffer) >= 0 || errno == EOPNOTSUPP);
    CHECK(llistxattr("file", buffer, sizeof buffer) >= 0 || errno == EOPNOTSUPP);
    CHECK(flistxattr(fd, buffer, sizeof buffer) >= 0 || errno == EOPNOTSUPP);
}

CASE(extended_attribute_calls_look_the_file_up_first) {
    char buffer[16];
    SHOW(getxattr("missing", "unknown.name", buffer, sizeof buffer));
    SHOW(fgetxattr(CLOSED_FD, "unknown.name", buffer, sizeof buffer));
}

CASE(a_new_file_is_dated_through_its_descriptor) {
    int fd = MUST(open("new", O_WRONLY | O_CREAT | O_EXCL, 0600));
    MUST(write(fd, "text", 4));
    SHOW(futimens(fd, (struct timespec[]){{1, 2}, {3, 4}}));
    SHOW(futimens(fd, (struct timespec[]){{5, UTIME_OMIT}, {6, -1}}));
    SHOW(syscall(SYS_futimesat, fd, NULL, (struct timeval[]){{7, 0}, {3, 0}}));
    say("%ld %ld", stat_path("new").st_atim.tv_sec, stat_path("new").st_mtim.tv_sec);
}
