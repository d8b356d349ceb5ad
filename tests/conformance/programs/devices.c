// The character devices in /dev, and the names there that stand for descriptors.
#include "harness.h"

#include <sys/sysmacros.h>

CASE(devices_have_their_usual_numbers) {
    const char *paths[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"};
    for (size_t index = 0; index < sizeof paths / sizeof *paths; index++) {
        struct stat status = stat_fd(MUST(open(paths[index], O_RDWR)));
        say("%s: mode %o, device %u:%u", paths[index], status.st_mode, major(status.st_rdev),
            minor(status.st_rdev));
        CHECK(status.st_ino == stat_path(paths[index]).st_ino);
        SHOW(access(paths[index], R_OK | W_OK));
    }
    show_file("/dev/no-such-device");
    show_file("/dev/null/below");
}

CASE(null_swallows_writes_and_reads_nothing) {
    int fd = MUST(open("/dev/null", O_RDWR | O_CREAT | O_TRUNC, 0644));
    SHOW(write(fd, "gone", 4));
    SHOW(pwrite(fd, "gone", 4, 100));
    show_read(fd);
    SHOW(lseek(fd, 10, SEEK_SET));
    SHOW(isatty(fd));
    SHOW(write(MUST(open("/dev/null", O_RDONLY)), "x", 1));
    SHOW(open("/dev/null", O_RDONLY | O_DIRECTORY));
}

CASE(zero_and_full_read_zeros) {
    char buffer[4] = "abcd";
    int zero = MUST(open("/dev/zero", O_RDWR));
    int full = MUST(open("/dev/full", O_RDWR));
    show_bytes("zero", buffer, read(zero, buffer, sizeof buffer));
    show_bytes("full", buffer, read(full, buffer, sizeof buffer));
    SHOW(write(zero, "x", 1));
    SHOW(write(full, "x", 1));
    SHOW(read(zero, bad_pointer(), 1));
}

CASE(zero_maps_as_anonymous_memory) {
    int zero = MUST(open("/dev/zero", O_RDWR));
    char *memory = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, zero, 0);
    REQUIRE(memory != MAP_FAILED);
    memory[1] = 'x';
    show_bytes("mapping", memory, 3);
}

CASE(urandom_never_repeats) {
    char first[64];
    char second[64];
    int fd = MUST(open("/dev/urandom", O_RDONLY));
    SHOW(read(fd, first, sizeof first));
    SHOW(read(fd, second, sizeof second));
    CHECK(memcmp(first, second, sizeof first) != 0);
}

CASE(dev_fd_reopens_a_file_from_the_start) {
    int fd = open_new("file", "content");
    MUST(lseek(fd, 3, SEEK_SET));
    show_file(descriptor_path("/dev/fd", fd));
    MUST(unlink("file"));
    show_file(descriptor_path("/dev/fd", fd));
    show_read(fd);
    show_file(descriptor_path("/dev/fd", CLOSED_FD));
}

CASE(dev_stdin_and_dev_fd_reach_pipes) {
    int ends[2];
    MUST(pipe(ends));
    MUST(dup2(ends[0], STDIN_FILENO));
    SHOW(write(MUST(open(descriptor_path("/dev/fd", ends[1]), O_WRONLY)), "piped", 5));
    show_file("/dev/stdin");
    struct stat status;
    SHOW(stat("/dev/stdin", &status));
    SHOW(S_ISFIFO(status.st_mode));
}

CASE(dev_stderr_follows_redirection) {
    MUST(dup2(open_new("file", ""), STDERR_FILENO));
    SHOW(write(MUST(open("/dev/stderr", O_WRONLY)), "logged", 6));
    show_file("file");
}
