// The descriptor table, and the open file descriptions that its entries share.
#include "harness.h"

#include <sys/ioctl.h>
#include <sys/resource.h>

// The kernel's value. glibc defines O_LARGEFILE as 0 on x86-64.
enum {
    KERNEL_O_LARGEFILE = 0100000
};

CASE(only_standard_streams_start_open) {
    int open_count = 0;
    for (int fd = 0; fd < 256; fd++) {
        open_count += fcntl(fd, F_GETFD) >= 0;
    }
    SHOW(open_count);
}

CASE(lowest_free_number_is_used) {
    SHOW(open_new("a", ""));
    SHOW(open_new("b", ""));
    SHOW(dup(3));
    SHOW(close(4));
    SHOW(close(4));
    SHOW(close(STDIN_FILENO));
    SHOW(open("a", O_RDONLY));
    SHOW(dup(3));
    SHOW(open("missing", O_RDONLY));
    SHOW(dup(3));
}

CASE(duplicates_share_offset_and_status_flags) {
    int fd = open_new("file", "abcdef");
    int copy = MUST(dup(fd));
    int separate = MUST(open("file", O_RDWR));
    MUST(lseek(fd, 2, SEEK_SET));
    MUST(fcntl(fd, F_SETFL, O_NONBLOCK | O_APPEND));
    MUST(fcntl(fd, F_SETFD, FD_CLOEXEC));
    SHOW(fcntl(copy, F_GETFL) & ~KERNEL_O_LARGEFILE);
    SHOW(fcntl(separate, F_GETFL) & ~KERNEL_O_LARGEFILE);
    SHOW(fcntl(copy, F_GETFD));
    MUST(close(fd));
    show_read(copy);
    show_read(separate);
}

CASE(dup2_and_dup3_replace_the_target) {
    int first = open_new("a", "first");
    int second = open_new("b", "second");
    SHOW(dup2(CLOSED_FD, second));
    show_read(second);
    SHOW(dup2(first, second));
    show_read(second);
    SHOW(dup2(first, first));
    SHOW(dup2(CLOSED_FD, CLOSED_FD));
    SHOW(dup2(first, -1));
    SHOW(dup3(first, first, 0));
    SHOW(dup3(first, 20, O_APPEND));
    SHOW(dup3(first, 20, O_CLOEXEC));
    SHOW(fcntl(20, F_GETFD));
    SHOW(dup2(20, 20));
    SHOW(fcntl(20, F_GETFD));
    SHOW(dup2(first, 20));
    SHOW(fcntl(20, F_GETFD));
}

CASE(fcntl_duplicates_from_a_floor) {
    int fd = open_new("file", "");
    SHOW(fcntl(fd, F_DUPFD, 10));
    SHOW(fcntl(fd, F_DUPFD_CLOEXEC, 10));
    SHOW(fcntl(10, F_GETFD));
    SHOW(fcntl(11, F_GETFD));
    SHOW(fcntl(fd, F_DUPFD, 1000));
    SHOW(fcntl(fd, F_DUPFD, -1));
    SHOW(fcntl(fd, 12345));
}

CASE(status_flags_omit_creation_flags) {
    int fd = MUST(open("file", O_WRONLY | O_CREAT | O_EXCL | O_TRUNC | O_CLOEXEC, 0600));
    SHOW(fcntl(fd, F_GETFL));
    SHOW(fcntl(fd, F_SETFL, O_RDWR | O_CREAT | O_NONBLOCK));
    SHOW(fcntl(fd, F_GETFL));
}

CASE(ioctl_sets_flags_and_counts_bytes) {
    int fd = open_new("file", "abcdef");
    int value = 1;
    SHOW(ioctl(fd, FIOCLEX));
    SHOW(fcntl(fd, F_GETFD));
    SHOW(ioctl(fd, FIONCLEX));
    SHOW(fcntl(fd, F_GETFD));
    SHOW(ioctl(fd, FIONBIO, &value));
    SHOW(fcntl(fd, F_GETFL) & O_NONBLOCK);
    MUST(lseek(fd, 2, SEEK_SET));
    SHOW(ioctl(fd, FIONREAD, &value));
    SHOW(value);
    SHOW(ioctl(fd, FIONREAD, bad_pointer()));
    SHOW(ioctl(fd, FIONBIO, bad_pointer()));
    struct winsize size;
    SHOW(ioctl(fd, TIOCGWINSZ, &size));
    SHOW(ioctl(STDOUT_FILENO, TIOCGWINSZ, &size));
    SHOW(isatty(STDIN_FILENO));
}

CASE(closed_descriptors_give_ebadf) {
    struct stat status;
    char byte = 0;
    SHOW(read(-1, &byte, 1));
    SHOW(write(1 << 30, &byte, 1));
    SHOW(read(CLOSED_FD, &byte, 0));
    SHOW(fstat(CLOSED_FD, &status));
    SHOW(dup(CLOSED_FD));
    SHOW(fsync(CLOSED_FD));
    SHOW(ftruncate(CLOSED_FD, 0));
    SHOW(fchdir(CLOSED_FD));
    SHOW(fchmod(CLOSED_FD, 0600));
    SHOW(ioctl(CLOSED_FD, FIOCLEX));
    SHOW(close(-1));
}

CASE(close_range_closes_or_marks) {
    int fd = open_new("file", "");
    for (int copy = 10; copy < 16; copy++) {
        MUST(dup2(fd, copy));
    }
    SHOW(close_range(11, 12, 0));
    SHOW(close_range(14, ~0U, CLOSE_RANGE_CLOEXEC));
    for (int copy = 10; copy < 16; copy++) {
        SHOW(fcntl(copy, F_GETFD));
    }
    SHOW(close_range(5, 4, 0));
    SHOW(close_range(5, 6, 0x100));
    SHOW(close_range(3, ~0U, 0));
    SHOW(open("file", O_RDONLY));
}

CASE(descriptor_limit_is_enforced) {
    int fd = open_new("file", "");
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){8, 8}));
    SHOW(dup2(fd, 8));
    SHOW(fcntl(fd, F_DUPFD, 8));
    for (int turn = 0; turn < 5; turn++) {
        SHOW(dup(fd));
    }
    SHOW(open("created", O_CREAT | O_WRONLY, 0600));
    SHOW(access("created", F_OK));
    MUST(close(7));
    int ends[2];
    SHOW(pipe(ends));
    SHOW(open("file", O_RDONLY));
}

CASE(hundreds_of_files_stay_open) {
    make_file("file", "0123456789");
    for (int expected = 3; expected < 900; expected++) {
        REQUIRE(open("file", O_RDONLY) == expected);
        MUST(lseek(expected, expected % 10, SEEK_SET));
    }
    int right = 0;
    for (int fd = 3; fd < 900; fd++) {
        char digit = 0;
        right += read(fd, &digit, 1) == 1 && digit == '0' + fd % 10;
    }
    SHOW(right);
}

CASE(closing_releases_everything) {
    make_file("file", "x");
    int opened = 0;
    for (char byte; opened < 5000; opened++) {
        int fd = MUST(open("file", O_RDONLY));
        REQUIRE(read(fd, &byte, 1) == 1);
        MUST(close(fd));
    }
    SHOW(opened);
}

static void write_then_close_third(void) {
    SHOW(write(3, "child ", 6));
    SHOW(close(3));
    SHOW(open_new("other", ""));
}

CASE(fork_copies_the_table_and_shares_offsets) {
    int fd = open_new("file", "");
    MUST(write(fd, "before ", 7));
    run_in_child(write_then_close_third);
    MUST(write(fd, "after", 5));
    show_file("file");
}

ROLE(use_inherited) {
    SHOW(write(3, "exec ", 5));
    SHOW(fcntl(4, F_GETFD));
    SHOW(open("file", O_RDONLY));
}

static void execute_use_inherited(void) {
    MUST(execl(program_path, program_path, "use_inherited", NULL));
}

CASE(exec_keeps_offsets_and_drops_cloexec) {
    int fd = open_new("file", "");
    MUST(open("file", O_RDONLY | O_CLOEXEC));
    MUST(write(fd, "before ", 7));
    run_in_child(execute_use_inherited);
    MUST(write(fd, "after", 5));
    SHOW(fcntl(4, F_GETFD));
    show_file("file");
}

CASE(append_writes_at_the_current_end) {
    int plain = open_new("file", "abc");
    int appender = MUST(open("file", O_RDWR | O_APPEND));
    SHOW(lseek(appender, 0, SEEK_CUR));
    SHOW(write(appender, "1", 1));
    SHOW(pwrite(plain, "xyz", 3, 4));
    SHOW(lseek(appender, 0, SEEK_SET));
    SHOW(write(appender, "2", 1));
    SHOW(lseek(appender, 0, SEEK_CUR));
    SHOW(pwrite(appender, "3", 1, 0));
    MUST(fcntl(appender, F_SETFL, 0));
    SHOW(pwrite(appender, "4", 1, 0));
    MUST(fcntl(plain, F_SETFL, O_APPEND));
    SHOW(write(plain, "5", 1));
    show_file("file");
}

static void write_records_from_four_children(int fd) {
    for (int child = 0; child < 4; child++) {
        if (MUST(fork()) == 0) {
            int target = fd >= 0 ? fd : MUST(open("file", O_WRONLY | O_APPEND));
            for (int record = 0; record < 300; record++) {
                REQUIRE(write(target, "0123456789", 10) == 10);
            }
            _exit(0);
        }
    }
    for (int status; wait(&status) > 0;) {
        show_status(status);
    }
    SHOW(stat_path("file").st_size);
}

CASE(concurrent_appends_never_overlap) {
    make_file("file", "");
    write_records_from_four_children(-1);
}

CASE(concurrent_writes_through_one_offset_never_overlap) {
    write_records_from_four_children(open_new("file", ""));
}

CASE(standard_output_can_be_redirected_and_restored) {
    int saved = MUST(dup(STDOUT_FILENO));
    MUST(dup2(open_new("file", ""), STDOUT_FILENO));
    say("into the file");
    MUST(dup2(saved, STDOUT_FILENO));
    show_file("file");
    SHOW(S_ISFIFO(stat_fd(STDOUT_FILENO).st_mode));
    SHOW(lseek(STDOUT_FILENO, 0, SEEK_CUR));
}

CASE(fcntl_tells_a_duplicate_and_a_new_file) {
    const int is_duplicate = 1027;
    const int is_new = 1028;
    int made = MUST(open("file", O_CREAT | O_RDWR, 0600));
    int found = MUST(open("file", O_CREAT | O_RDWR, 0600));
    if (fcntl(made, is_new) < 0) {
        skip("F_CREATED_QUERY, of Linux 6.12");
    }
    SHOW(fcntl(made, is_new));
    SHOW(fcntl(found, is_new));
    SHOW(fcntl(MUST(open("other", O_CREAT | O_EXCL | O_RDWR, 0600)), is_new));
    SHOW(fcntl(made, is_duplicate, MUST(dup(made))));
    SHOW(fcntl(made, is_duplicate, found));
    SHOW(fcntl(made, is_duplicate, CLOSED_FD));
}
