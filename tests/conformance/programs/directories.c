// Listing directories. The order of entries varies, so cases sort or count them.
#include "harness.h"

#include <dirent.h>
#include <stdio.h>

static void make_numbered_files(int count) {
    for (int number = 0; number < count; number++) {
        char name[80];
        (void)snprintf(name, sizeof name, "%0*d", 4 + number % 60, number);
        make_file(name, "");
    }
}

static DIR *open_listing(void) {
    DIR *listing = opendir(".");
    REQUIRE(listing != NULL);
    return listing;
}

static int count_remaining(DIR *listing) {
    int count = 0;
    while (readdir(listing) != NULL) {
        count++;
    }
    return count;
}

CASE(entries_carry_type_and_inode) {
    make_file("file", "");
    MUST(mkdir("dir", 0755));
    MUST(symlink("file", "link"));
    struct dirent **entries = NULL;
    int count = MUST(scandir(".", &entries, NULL, alphasort));
    for (int index = 0; index < count; index++) {
        const struct dirent *entry = entries[index];
        say("%s has type %d", entry->d_name, entry->d_type);
        REQUIRE(entry->d_name[0] == '.' || entry->d_ino == stat_path(entry->d_name).st_ino);
        free(entries[index]);
    }
    free(entries);
}

CASE(many_entries_appear_once_each) {
    enum {
        COUNT = 1500
    };
    static int seen[COUNT];
    make_numbered_files(COUNT);
    DIR *listing = open_listing();
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        if (entry->d_name[0] != '.') {
            seen[strtol(entry->d_name, NULL, 10) % COUNT]++;
        }
    }
    int once = 0;
    for (int number = 0; number < COUNT; number++) {
        once += seen[number] == 1;
    }
    SHOW(once);
    MUST(closedir(listing));
}

CASE(a_small_buffer_takes_several_calls) {
    make_numbered_files(50);
    int fd = MUST(open(".", O_RDONLY));
    _Alignas(struct dirent64) char buffer[96];
    int count = 0;
    for (long size; (size = MUST(getdents64(fd, buffer, sizeof buffer))) > 0;) {
        for (long at = 0; at < size; at += ((struct dirent64 *)(buffer + at))->d_reclen) {
            count++;
        }
    }
    SHOW(count);
    SHOW(getdents64(fd, buffer, sizeof buffer));
}

CASE(rewinding_shows_new_entries) {
    make_numbered_files(3);
    DIR *listing = open_listing();
    SHOW(count_remaining(listing));
    make_file("late", "");
    rewinddir(listing);
    SHOW(count_remaining(listing));
    MUST(closedir(listing));
}

CASE(seeking_returns_to_a_told_position) {
    make_numbered_files(40);
    DIR *listing = open_listing();
    for (int skipped = 0; skipped < 15; skipped++) {
        REQUIRE(readdir(listing) != NULL);
    }
    long position = telldir(listing);
    SHOW(count_remaining(listing));
    seekdir(listing, position);
    SHOW(count_remaining(listing));
    MUST(closedir(listing));
}

CASE(entries_can_be_removed_while_listing) {
    make_numbered_files(800);
    DIR *listing = open_listing();
    int removed = 0;
    for (const struct dirent *entry; (entry = readdir(listing)) != NULL;) {
        removed += unlink(entry->d_name) == 0;
    }
    SHOW(removed);
    rewinddir(listing);
    SHOW(count_remaining(listing));
    MUST(closedir(listing));
}

CASE(duplicates_share_the_position) {
    make_numbered_files(3);
    int fd = MUST(open(".", O_RDONLY));
    int copy = MUST(dup(fd));
    char buffer[PAGE];
    SHOW(getdents64(fd, buffer, sizeof buffer));
    SHOW(getdents64(copy, buffer, sizeof buffer));
    SHOW(lseek(fd, 0, SEEK_SET));
    SHOW(getdents64(copy, buffer, sizeof buffer));
}

CASE(listing_checks_its_arguments) {
    char buffer[PAGE];
    int fd = MUST(open(".", O_RDONLY));
    SHOW(getdents64(fd, buffer, 8));
    SHOW(getdents64(fd, bad_pointer(), PAGE));
    SHOW(getdents64(fd, buffer, sizeof buffer));
    SHOW(getdents64(open_new("file", ""), buffer, sizeof buffer));
    SHOW(getdents64(MUST(open(".", O_PATH)), buffer, sizeof buffer));
    SHOW(getdents64(CLOSED_FD, buffer, sizeof buffer));
    MUST(mkdir("gone", 0755));
    int gone = MUST(open("gone", O_RDONLY));
    MUST(rmdir("gone"));
    SHOW(getdents64(gone, buffer, sizeof buffer));
}

CASE(deep_trees_can_be_walked_both_ways) {
    enum {
        DEPTH = 150
    };
    make_file("marker", "top");
    for (int level = 0; level < DEPTH; level++) {
        MUST(mkdir("level", 0755));
        MUST(chdir("level"));
    }
    for (int level = 0; level < DEPTH; level++) {
        MUST(chdir(".."));
        MUST(rmdir("level"));
    }
    show_file("marker");
}
