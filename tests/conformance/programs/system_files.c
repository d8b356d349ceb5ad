// Files under /usr, whose names, attributes and first bytes the sandbox remembers.
#include "harness.h"

#include <dirent.h>
#include <limits.h>
#include <sys/file.h>

static const char program[] = "/usr/bin/env";
static const char header[] = "/usr/include/elf.h";

static uint32_t add_up(uint32_t sum, const char *bytes, long size) {
    for (long i = 0; i < size; i++) {
        sum = sum * 31 + (uint8_t)bytes[i];
    }
    return sum;
}

CASE(reads_of_any_size_give_the_same_bytes) {
    static const size_t sizes[] = {7, PAGE, 65535, 65537, MEBIBYTE};
    char *bytes = map_anonymous(MEBIBYTE);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        int fd = MUST(open(header, O_RDONLY));
        int other = MUST(open(program, O_RDONLY));
        uint32_t sum = 0;
        for (long size, turn = 0; (size = MUST(read(fd, bytes, sizes[i]))) > 0; turn++) {
            sum = add_up(sum, bytes, size);
            if (turn % 1000 == 1) {
                sum = add_up(sum, bytes, MUST(pread(other, bytes, 16, turn)));
                stat_path(".");
            }
        }
        say("%u", sum);
        CHECK(lseek(fd, 0, SEEK_CUR) == stat_fd(fd).st_size);
    }
}

CASE(a_child_continues_where_its_parent_read) {
    int fd = MUST(open(header, O_RDONLY));
    SHOW(read(fd, bad_pointer(), 10));
    show_read(fd);
    pid_t child = MUST(fork());
    if (child == 0) {
        stat_path(".");
        show_read(fd);
        _exit(0);
    }
    show_exit(child);
    show_read(fd);
}

static int open_after_mapping(void) {
    int fd = MUST(open(program, O_RDONLY));
    const char *bytes = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 0);
    REQUIRE(bytes != MAP_FAILED && bytes[1] == 'E');
    MUST(close(fd));
    return MUST(open(program, O_RDONLY));
}

CASE(a_file_that_was_mapped_opens_like_any_other) {
    int first = open_after_mapping();
    int second = open_after_mapping();
    SHOW(lseek(first, 1, SEEK_SET));
    show_read(first);
    show_read(second);
    show_link(descriptor_path("/proc/self/fd", second));
    CHECK(stat_fd(MUST(open(descriptor_path("/dev/fd", second), O_RDONLY))).st_ino ==
          stat_path(program).st_ino);
    SHOW(write(first, "x", 1));
    SHOW(mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, first, 0));
    SHOW(open(program, O_RDONLY | O_DIRECTORY));
    MUST(close(first));
    show_read(second);
    show_file(descriptor_path("/proc/self/fd", open_new("other", "its own")));
}

CASE(each_open_of_it_has_its_own_locks) {
    int first = open_after_mapping();
    int second = open_after_mapping();
    MUST(flock(first, LOCK_EX));
    SHOW(flock(second, LOCK_EX | LOCK_NB));
    MUST(close(first));
    SHOW(flock(second, LOCK_EX));
}

CASE(repeated_questions_get_the_same_answers) {
    char target[PATH_MAX];
    for (int round = 0; round < 3; round++) {
        SHOW(access(header, R_OK));
        SHOW(access(header, X_OK));
        SHOW(access("/usr/include/missing.h", R_OK));
        SHOW(readlink(header, target, sizeof target));
        SHOW(readlink("/usr/include/missing.h", target, sizeof target));
        SHOW(readlink("/usr/bin/cc", target, sizeof target));
        REQUIRE(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, MUST(open(header, O_RDONLY)), 0) !=
                MAP_FAILED);
        SHOW(execl(header, header, NULL));
    }
}

CASE(a_look_before_each_open_changes_nothing) {
    static const char *const names[] = {"env", "cc", "missing", ".", "cat", "sh", "env", "env"};
    static const int flags[] = {0, O_NOFOLLOW, O_DIRECTORY, O_NONBLOCK | O_CLOEXEC};
    int directory = MUST(open("/usr/bin", O_RDONLY));
    for (size_t turn = 0; turn < 64; turn++) {
        const char *name = names[turn % 8];
        struct stat status = {0};
        SHOW(fstatat(directory, name, &status, turn / 32 ? AT_SYMLINK_NOFOLLOW : 0));
        pid_t child = turn % 5 ? 1 : MUST(fork());
        int fd = openat(directory, name, flags[turn / 8 % 4]);
        char bytes[4];
        if (child == 0) {
            _exit(read(fd, bytes, sizeof bytes) < 0);
        }
        say("%s %o: %s", name, status.st_mode, fd < 0 ? error_name(errno) : "opened");
        if (child > 1) {
            show_exit(child);
        }
        if (fd >= 0) {
            say("%o %o", fcntl(fd, F_GETFL), stat_fd(fd).st_mode);
            show_bytes("start", bytes, read(fd, bytes, sizeof bytes));
            MUST(close(fd));
        }
    }
}

static uint32_t add_up_file(int directory, const char *name, bool interrupts) {
    static char bytes[30000];
    int fd = MUST(openat(directory, name, O_RDONLY));
    uint32_t sum = (uint32_t)stat_fd(fd).st_size;
    for (long size; (size = MUST(read(fd, bytes, sizeof bytes))) > 0;) {
        sum = add_up(sum, bytes, size);
        if (interrupts) {
            stat_path(".");
        }
    }
    MUST(close(fd));
    return sum;
}

CASE(files_opened_in_the_listings_order_hold_their_own_bytes) {
    DIR *listing = opendir("/usr/include/linux");
    REQUIRE(listing != NULL);
    for (int round = 0; round < 4; round++) {
        uint32_t sum = 0;
        int count = 0;
        for (const struct dirent *entry; (entry = readdir(listing));) {
            if (entry->d_type == DT_REG && (++count % 23 != 0 || round != 2)) {
                sum += add_up_file(dirfd(listing), entry->d_name, round == 3 && count % 5 == 0);
            }
        }
        say("%d %u", count, round == 2 ? 0 : sum);
        rewinddir(listing);
    }
    SHOW(dup(STDOUT_FILENO));
}
