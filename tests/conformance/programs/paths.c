// Resolving paths, and creating, renaming and removing names.
#include "harness.h"

#include <limits.h>
#include <stdio.h>

static char start[PATH_MAX];

// Makes file, dir/, dir/inner and dir/sub/.
static void make_tree(void) {
    REQUIRE(getcwd(start, sizeof start) != NULL);
    make_file("file", "top");
    MUST(mkdir("dir", 0755));
    MUST(mkdir("dir/sub", 0755));
    make_file("dir/inner", "inner");
}

static void show_working_directory(void) {
    char path[PATH_MAX];
    if (syscall(SYS_getcwd, path, sizeof path) < 0) {
        say("getcwd = %s", error_name(errno));
        return;
    }
    REQUIRE(strncmp(path, start, strlen(start)) == 0);
    say("getcwd = START%s", path + strlen(start));
}

CASE(dots_and_repeated_slashes_resolve) {
    make_tree();
    show_file("./dir//sub/./../inner");
    show_file("dir/sub/../../file");
    show_file("missing/../file");
    show_file("file/../file");
    show_file("file/.");
    show_file("");
    CHECK(stat_path("/../..").st_ino == stat_path("/").st_ino);
}

CASE(trailing_slashes_demand_a_directory) {
    make_tree();
    MUST(symlink("dir", "to-dir"));
    MUST(symlink("file", "to-file"));
    struct stat status;
    SHOW(stat("file/", &status));
    SHOW(stat("to-file/", &status));
    SHOW(S_ISDIR(stat_path("to-dir/").st_mode));
    SHOW(open("new/", O_CREAT | O_WRONLY, 0644));
    SHOW(open("to-dir/", O_RDONLY | O_NOFOLLOW));
    SHOW(mkdir("made//", 0755));
    SHOW(rename("made/", "moved/"));
    SHOW(rename("file", "other/"));
    SHOW(rename("file/", "other"));
    SHOW(rmdir("moved/"));
    SHOW(rmdir("to-dir/"));
    SHOW(unlink("file/"));
    SHOW(symlink("file", "link/"));
    SHOW(link("file", "link/"));
}

CASE(symbolic_links_resolve_from_their_directory) {
    make_tree();
    MUST(symlink("inner", "dir/sibling"));
    MUST(symlink("../../file", "dir/sub/up"));
    MUST(symlink("dir/sub", "deep"));
    MUST(symlink(start, "absolute"));
    MUST(symlink("missing", "dangling"));
    show_file("dir/sibling");
    show_file("deep/up");
    show_file("deep/../inner");
    show_file("absolute/absolute/file");
    show_file("dangling");
    SHOW(chdir("deep"));
    show_working_directory();
}

CASE(links_are_followed_forty_times) {
    make_file("0", "end");
    for (int number = 1; number <= 41; number++) {
        char target[16];
        char name[16];
        (void)snprintf(target, sizeof target, "%d", number - 1);
        (void)snprintf(name, sizeof name, "%d", number);
        MUST(symlink(target, name));
    }
    show_file("40");
    show_file("41");
    MUST(symlink("loop", "loop"));
    show_file("loop");
    show_file("loop/file");
    SHOW(open("loop", O_CREAT | O_WRONLY, 0644));
    SHOW(unlink("loop"));
}

CASE(readlink_truncates_without_a_terminator) {
    make_tree();
    char buffer[8] = "........";
    SHOW(symlink("some//odd/../target", "link"));
    show_link("link");
    SHOW(readlink("link", buffer, 4));
    show_bytes("buffer", buffer, sizeof buffer);
    SHOW(stat_path("link").st_size);
    SHOW(readlink("link", buffer, 0));
    show_link("file");
    show_link("missing");
    SHOW(symlink("", "empty"));
    SHOW(symlink("x", "file"));
}

CASE(exclusive_creation_refuses_any_existing_name) {
    make_tree();
    MUST(symlink("target", "dangling"));
    SHOW(open("file", O_CREAT | O_EXCL | O_WRONLY, 0644));
    SHOW(open("dir", O_CREAT | O_EXCL | O_WRONLY, 0644));
    SHOW(open("dangling", O_CREAT | O_EXCL | O_WRONLY, 0644));
    SHOW(mkdir("dangling", 0755));
    SHOW(access("target", F_OK));
    SHOW(syscall(SYS_open, "dangling", O_CREAT | O_WRONLY, 0644));
    SHOW(access("target", F_OK));
    SHOW(open("missing/new", O_CREAT | O_WRONLY, 0644));
}

CASE(open_flags_check_the_file_type) {
    make_tree();
    MUST(symlink("dir", "link"));
    SHOW(open("file", O_RDONLY | O_DIRECTORY));
    SHOW(open("dir", O_WRONLY));
    SHOW(open("dir", O_RDONLY | O_CREAT, 0644));
    SHOW(open("link", O_RDONLY | O_NOFOLLOW));
    SHOW(open("link", O_RDONLY | O_NOFOLLOW | O_DIRECTORY));
    SHOW(open("link", O_RDONLY | O_DIRECTORY));
    SHOW(open("link/inner", O_RDONLY | O_NOFOLLOW));
    show_file("dir");
}

CASE(path_descriptors_name_files_without_opening_them) {
    make_tree();
    MUST(symlink("file", "link"));
    int file = MUST(open("file", O_PATH | O_RDWR | O_TRUNC));
    int directory = MUST(open("dir", O_PATH));
    int symbolic = MUST(open("link", O_PATH | O_NOFOLLOW));
    char buffer[16];
    show_read(file);
    SHOW(write(file, "x", 1));
    SHOW(fchmod(file, 0600));
    SHOW(lseek(file, 0, SEEK_SET));
    SHOW(fcntl(file, F_GETFL));
    SHOW(stat_fd(file).st_size);
    SHOW(S_ISLNK(stat_fd(symbolic).st_mode));
    show_bytes("readlinkat", buffer, readlinkat(symbolic, "", buffer, sizeof buffer));
    show_read(MUST(openat(directory, "inner", O_RDONLY)));
    SHOW(fchdir(directory));
    show_working_directory();
}

CASE(at_calls_start_from_their_descriptor) {
    make_tree();
    int directory = MUST(open("dir", O_RDONLY));
    int file = MUST(open("file", O_RDONLY));
    char buffer[16];
    SHOW(mkdirat(directory, "made", 0755));
    SHOW(symlinkat("inner", directory, "link"));
    show_bytes("readlinkat", buffer, readlinkat(directory, "link", buffer, sizeof buffer));
    SHOW(linkat(directory, "inner", AT_FDCWD, "hard", 0));
    SHOW(renameat(AT_FDCWD, "hard", directory, "made/hard"));
    show_file("dir/made/hard");
    SHOW(unlinkat(directory, "made/hard", AT_REMOVEDIR));
    SHOW(unlinkat(directory, "made/hard", 0x1));
    SHOW(unlinkat(directory, "made/hard", 0));
    SHOW(unlinkat(directory, "made", 0));
    SHOW(unlinkat(directory, "made", AT_REMOVEDIR));
    SHOW(openat(directory, "../file", O_RDONLY));
    SHOW(openat(directory, "", O_RDONLY));
    SHOW(openat(file, "inner", O_RDONLY));
    SHOW(openat(STDOUT_FILENO, "inner", O_RDONLY));
    SHOW(openat(CLOSED_FD, "inner", O_RDONLY));
    SHOW(openat(CLOSED_FD, start, O_RDONLY));
}

CASE(working_directory_changes_and_is_reported) {
    make_tree();
    int top = MUST(open(".", O_RDONLY));
    char path[PATH_MAX];
    SHOW(chdir("dir/sub"));
    show_working_directory();
    CHECK(syscall(SYS_getcwd, path, sizeof path) == (long)strlen(path) + 1);
    SHOW(syscall(SYS_getcwd, path, 2));
    SHOW(chdir("../inner"));
    SHOW(chdir("missing"));
    SHOW(fchdir(MUST(open("../inner", O_RDONLY))));
    SHOW(fchdir(top));
    show_working_directory();
}

static void enter_subdirectory(void) {
    MUST(chdir("sub"));
    show_working_directory();
}

CASE(a_child_has_its_own_working_directory) {
    make_tree();
    MUST(chdir("dir"));
    run_in_child(enter_subdirectory);
    show_working_directory();
}

CASE(working_directory_follows_a_rename) {
    make_tree();
    int top = MUST(open(".", O_RDONLY));
    MUST(chdir("dir/sub"));
    MUST(renameat(top, "dir", top, "renamed"));
    show_working_directory();
    show_file("../inner");
    MUST(renameat(top, "renamed/sub", top, "raised"));
    show_working_directory();
    show_file("../inner");
    show_file("../file");
}

CASE(directory_descriptors_follow_a_rename) {
    make_tree();
    int directory = MUST(open("dir", O_RDONLY));
    MUST(mkdir("outer", 0755));
    make_file("outer/file", "outer");
    MUST(rename("dir", "outer/moved"));
    MUST(mkdir("dir", 0755));
    make_file("dir/inner", "impostor");
    show_read(MUST(openat(directory, "inner", O_RDONLY)));
    show_read(MUST(openat(directory, "../file", O_RDONLY)));
}

CASE(a_removed_working_directory_stays_empty) {
    make_tree();
    MUST(chdir("dir/sub"));
    SHOW(rmdir("../sub"));
    show_working_directory();
    SHOW(open("new", O_CREAT | O_WRONLY, 0644));
    SHOW(mkdir("new", 0755));
    SHOW(stat_path(".").st_nlink);
    SHOW(chdir(start));
}

CASE(rename_replaces_only_compatible_names) {
    make_tree();
    MUST(mkdir("empty", 0755));
    MUST(symlink("file", "link"));
    SHOW(rename("file", "dir"));
    SHOW(rename("dir", "file"));
    SHOW(rename("empty", "dir"));
    SHOW(rename("dir", "dir/sub/below"));
    SHOW(rename("missing", "new"));
    SHOW(rename("dir/.", "new"));
    SHOW(rename("dir/sub/..", "new"));
    SHOW(rename("file", "file"));
    SHOW(rename("dir", "empty"));
    SHOW(rename("empty/inner", "link"));
    show_file("link");
    show_file("file");
}

CASE(renameat2_exchanges_or_refuses_to_replace) {
    make_tree();
    SHOW(renameat2(AT_FDCWD, "file", AT_FDCWD, "dir/inner", RENAME_NOREPLACE));
    SHOW(renameat2(AT_FDCWD, "file", AT_FDCWD, "missing", RENAME_EXCHANGE));
    SHOW(renameat2(AT_FDCWD, "file", AT_FDCWD, "dir", RENAME_EXCHANGE | RENAME_NOREPLACE));
    show_file("dir/inner");
    SHOW(renameat2(AT_FDCWD, "file", AT_FDCWD, "dir", RENAME_EXCHANGE));
    show_file("dir/inner");
    show_file("dir");
    show_file("file/inner");
}

CASE(hard_links_share_an_inode) {
    make_tree();
    MUST(symlink("file", "soft"));
    SHOW(link("file", "hard"));
    CHECK(stat_path("file").st_ino == stat_path("hard").st_ino);
    SHOW(stat_path("file").st_nlink);
    SHOW(link("file", "hard"));
    SHOW(link("dir", "second"));
    SHOW(link("soft", "unfollowed"));
    SHOW(S_ISLNK(stat_path("unfollowed").st_mode));
    SHOW(linkat(AT_FDCWD, "soft", AT_FDCWD, "followed", AT_SYMLINK_FOLLOW));
    SHOW(stat_path("hard").st_nlink);
    SHOW(unlink("file"));
    SHOW(stat_path("hard").st_nlink);
}

CASE(removal_checks_type_and_emptiness) {
    make_tree();
    SHOW(unlink("dir"));
    SHOW(unlink("missing"));
    SHOW(unlink("."));
    SHOW(rmdir("dir"));
    SHOW(rmdir("file"));
    SHOW(rmdir("dir/sub/."));
    SHOW(rmdir("dir/sub/.."));
    SHOW(mkdir(".", 0755));
    SHOW(mkdir("/", 0755));
    SHOW(mkdir("file/sub", 0755));
    SHOW(rmdir("dir/sub"));
}

static void create_late(void) {
    make_file("late", "from the child");
    MUST(unlink("link"));
    MUST(symlink("late", "link"));
    MUST(rename("dir", "moved"));
}

CASE(repeated_lookups_see_another_process_change_names) {
    make_tree();
    MUST(symlink("file", "link"));
    for (int turn = 0; turn < HOT; turn++) {
        struct stat status;
        REQUIRE(stat("late", &status) < 0);
        MUST(stat("link", &status));
        MUST(stat("dir/inner", &status));
    }
    run_in_child(create_late);
    SHOW(stat_path("late").st_size);
    SHOW(access("dir/inner", F_OK));
    show_file("link");
}

CASE(chroot_checks_its_path_before_the_caller) {
    make_tree();
    SHOW(chroot("missing"));
    SHOW(chroot("file"));
    SHOW(chroot(""));
    SHOW(chroot(bad_pointer()));
    SHOW(chroot("dir"));
}

static void show_file_at_root(void) {
    show_file("/inner");
}

// For anyone but root, this shows that a refused call changes nothing.
CASE(chroot_bounds_absolute_paths_links_and_dots) {
    make_tree();
    MUST(symlink("/inner", "dir/sub/absolute"));
    MUST(symlink("../../../inner", "dir/sub/climbing"));
    SHOW(chroot("dir"));
    show_file("file"); // The working directory stays outside.
    MUST(chdir("dir/sub"));
    SHOW(access("absolute", F_OK));
    SHOW(access("climbing", F_OK));
    SHOW(access("/../inner", F_OK));
    SHOW(access("../../file", F_OK));
    if (geteuid() == 0) {
        start[0] = '\0';
        run_in_child(show_file_at_root);
    }
    show_working_directory();
}

CASE(overlong_names_are_refused) {
    static char path[PATH_MAX + 1];
    memset(path, 'n', NAME_MAX);
    SHOW(creat(path, 0644));
    path[NAME_MAX] = 'n';
    SHOW(creat(path, 0644));
    for (int index = 0; index < PATH_MAX; index++) {
        path[index] = index % 2 == 0 ? '.' : '/';
    }
    SHOW(access(path, F_OK));
    path[PATH_MAX - 1] = '\0';
    SHOW(access(path, F_OK));
}

CASE(names_are_arbitrary_bytes) {
    make_file("\xff\n (deleted)", "odd");
    show_read(MUST(open("\xff\n (deleted)", O_RDONLY)));
    make_tree();
    MUST(mkdir("live (deleted)", 0755));
    MUST(chdir("live (deleted)"));
    show_working_directory();
}

CASE(bad_path_pointers_give_efault) {
    make_tree();
    MUST(symlink("file", "link"));
    SHOW(open(bad_pointer(), O_RDONLY));
    SHOW(mkdir(bad_pointer(), 0755));
    SHOW(unlink(bad_pointer()));
    SHOW(chdir(bad_pointer()));
    SHOW(rename("file", bad_pointer()));
    SHOW(symlink(bad_pointer(), "new"));
    SHOW(readlink("link", bad_pointer(), 8));
    SHOW(syscall(SYS_getcwd, bad_pointer(), PAGE));
}

CASE(a_path_may_end_at_the_edge_of_memory) {
    make_tree();
    char *edge = map_anonymous(2L * PAGE) + PAGE;
    MUST(mprotect(edge, PAGE, PROT_NONE));
    memcpy(edge - sizeof "file", "file", sizeof "file");
    SHOW(access(edge - sizeof "file", F_OK));
    edge[-1] = 'x';
    SHOW(access(edge - sizeof "file", F_OK));
}
