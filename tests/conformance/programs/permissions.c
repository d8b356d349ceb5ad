// What an ordinary user is refused. Root passes these checks, so it does not run this family.
#include "harness.h"

#include <grp.h>
#include <stdio.h>
#include <sys/resource.h>

CASE(file_modes_bind_the_owner) {
    make_file("file", "secret");
    show_file("file");
    MUST(chmod("file", 0200));
    show_file("file");
    SHOW(access("file", R_OK));
    MUST(chmod("file", 0400));
    SHOW(open("file", O_WRONLY));
    SHOW(open("file", O_RDONLY | O_TRUNC));
    SHOW(truncate("file", 0));
    SHOW(access("file", W_OK));
    show_file("file");
}

CASE(open_descriptors_keep_their_rights) {
    int fd = MUST(open("file", O_RDWR | O_CREAT, 0));
    for (int turn = 0; turn < HOT; turn++) {
        MUST(write(fd, "x", 1));
    }
    SHOW(ftruncate(fd, 3));
    SHOW(fcntl(fd, F_SETFL, O_APPEND));
    SHOW(write(fd, "y", 1));
    SHOW(lockf(fd, F_TLOCK, 0));
    MUST(lseek(fd, 0, SEEK_SET));
    show_read(fd);
    CHECK(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    show_file("file");
}

CASE(directory_modes_govern_search_listing_and_change) {
    MUST(mkdir("dir", 0755));
    make_file("dir/file", "inner");
    show_file("dir/file");
    MUST(chmod("dir", 0600));
    show_file("dir/file");
    SHOW(chdir("dir"));
    MUST(chmod("dir", 0100));
    show_file("dir/file");
    SHOW(open("dir", O_RDONLY));
    SHOW(creat("dir/new", 0644));
    SHOW(unlink("dir/file"));
    SHOW(rename("dir/file", "moved"));
    SHOW(chdir("dir"));
    MUST(chmod(".", 0755));
}

CASE(identity_cannot_be_raised) {
    gid_t root_group = 0;
    SHOW(setuid(0));
    SHOW(setgid(0));
    SHOW(setreuid(-1, 0));
    SHOW(setregid(-1, 0));
    SHOW(setresuid(0, 0, 0));
    SHOW(setresgid(0, 0, 0));
    SHOW(setgroups(1, &root_group));
}

CASE(files_cannot_be_given_away) {
    make_file("file", "");
    SHOW(chown("file", 0, -1));
    SHOW(chown("file", -1, 0));
}

CASE(hard_limits_cannot_be_raised) {
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}));
    struct rlimit higher = {64, 65};
    SHOW(setrlimit(RLIMIT_NOFILE, &higher));
}
