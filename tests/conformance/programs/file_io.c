// Reading, writing, seeking and resizing regular files.
#include "harness.h"

#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/uio.h>

CASE(reads_stop_at_the_end) {
    int fd = open_new("file", "hello");
    char buffer[16];
    SHOW(read(fd, buffer, 0));
    SHOW(read(fd, buffer, 2));
    show_read(fd);
    show_read(fd);
    SHOW(write(fd, buffer, 0));
    SHOW(write(fd, " world", 6));
    show_file("file");
}

CASE(access_mode_is_enforced) {
    make_file("file", "hello");
    int reader = MUST(open("file", O_RDONLY));
    int writer = MUST(open("file", O_WRONLY));
    char byte = 0;
    SHOW(write(reader, "x", 1));
    SHOW(pwrite(reader, "x", 1, 0));
    SHOW(ftruncate(reader, 0));
    SHOW(fallocate(reader, 0, 0, 10));
    SHOW(read(writer, &byte, 1));
    SHOW(pread(writer, &byte, 1, 0));
}

CASE(positioned_io_leaves_the_offset) {
    int fd = open_new("file", "0123456789");
    char buffer[16];
    MUST(lseek(fd, 1, SEEK_SET));
    show_bytes("pread", buffer, pread(fd, buffer, 4, 8));
    SHOW(pread(fd, buffer, 4, 100));
    SHOW(pread(fd, buffer, 4, -1));
    SHOW(pwrite(fd, "ab", 2, 12));
    SHOW(pwrite(fd, "ab", 2, -1));
    show_read(fd);
}

CASE(seeking_follows_whence) {
    int fd = open_new("file", "0123456789");
    SHOW(lseek(fd, -3, SEEK_END));
    SHOW(lseek(fd, -2, SEEK_CUR));
    SHOW(lseek(fd, -6, SEEK_CUR));
    SHOW(lseek(fd, -1, SEEK_SET));
    SHOW(lseek(fd, 0, 77));
    SHOW(lseek(fd, 0, SEEK_CUR));
    SHOW(lseek(fd, 14, SEEK_SET));
    SHOW(stat_fd(fd).st_size);
    SHOW(write(fd, "x", 1));
    show_file("file");
}

CASE(sparse_files_reach_past_four_gibibytes) {
    const off_t far = 5L << 30;
    int fd = open_new("file", "start");
    char buffer[8];
    SHOW(pwrite(fd, "end", 3, far));
    SHOW(stat_fd(fd).st_size);
    show_bytes("pread", buffer, pread(fd, buffer, sizeof buffer, far - 2));
    SHOW(lseek(fd, 0, SEEK_HOLE));
    SHOW(lseek(fd, MEBIBYTE, SEEK_DATA));
    SHOW(lseek(fd, 0, SEEK_CUR));
    SHOW(lseek(fd, far + 3, SEEK_DATA));
}

CASE(vectors_scatter_and_gather) {
    int fd = open_new("file", "");
    struct iovec out[] = {{"abc", 3}, {NULL, 0}, {"defg", 4}};
    char buffer[12] = "............";
    struct iovec in[] = {{buffer, 2}, {buffer + 4, 8}};
    SHOW(writev(fd, out, 3));
    SHOW(pwritev(fd, out, 3, 5));
    SHOW(syscall(SYS_pwritev2, fd, out, 1, -1L, 0, 0));
    SHOW(lseek(fd, 0, SEEK_CUR));
    show_file("file");
    SHOW(preadv(fd, in, 2, 8));
    show_bytes("buffer", buffer, sizeof buffer);
    SHOW(syscall(SYS_preadv2, fd, in, 2, 1L, 0, 0));
    show_bytes("buffer", buffer, sizeof buffer);
    SHOW(syscall(SYS_preadv2, fd, in, 1, -1L, 0, 0));
    SHOW(readv(fd, in, 2));
    MUST(lseek(fd, 0, SEEK_SET));
    SHOW(readv(fd, in, 2));
    show_bytes("buffer", buffer, sizeof buffer);
}

CASE(vector_counts_and_lengths_are_checked) {
    int fd = open_new("file", "");
    static struct iovec many[1025];
    for (int index = 0; index < 1025; index++) {
        many[index] = (struct iovec){"x", 1};
    }
    SHOW(writev(fd, many, 0));
    SHOW(writev(fd, many, 1024));
    SHOW(writev(fd, many, 1025));
    SHOW(syscall(SYS_writev, fd, many, -1));
    many[0].iov_len = SIZE_MAX;
    SHOW(writev(fd, many, 1));
}

CASE(bad_buffers_give_efault_and_keep_the_offset) {
    int fd = open_new("file", "hello");
    struct iovec vector = {bad_pointer(), 4};
    SHOW(read(fd, bad_pointer(), 4));
    SHOW(write(fd, bad_pointer(), 4));
    SHOW(pread(fd, bad_pointer(), 4, 0));
    SHOW(pwrite(fd, bad_pointer(), 4, 0));
    SHOW(readv(fd, bad_pointer(), 1));
    SHOW(readv(fd, &vector, 1));
    SHOW(writev(fd, &vector, 1));
    SHOW(syscall(SYS_read, fd, NULL, 4));
    SHOW(syscall(SYS_read, fd, -PAGE * 1L, 4));
    SHOW(syscall(SYS_read, fd, "read-only", 4));
    show_read(fd);
}

CASE(one_call_moves_megabytes) {
    const size_t size = 5 * MEBIBYTE + 3;
    char *out = map_anonymous(size);
    char *in = map_anonymous(size);
    for (size_t index = 0; index < size; index++) {
        out[index] = (char)(index % 113);
    }
    int fd = open_new("file", "");
    SHOW(write(fd, out, size));
    SHOW(pread(fd, in, size, 0));
    CHECK(memcmp(in, out, size) == 0);
}

CASE(mixed_sizes_round_trip) {
    int fd = open_new("file", "");
    send_pattern(fd, 2L * MEBIBYTE);
    SHOW(receive_pattern(MUST(open("file", O_RDONLY))));
}

CASE(hot_readers_see_writes_and_size_changes) {
    int writer = open_new("file", "0123456789");
    int reader = MUST(open("file", O_RDONLY));
    char buffer[16];
    for (int turn = 0; turn < 2000; turn++) {
        char digit = (char)('0' + turn % 10);
        MUST(pwrite(writer, &digit, 1, 0));
        REQUIRE(pread(reader, buffer, sizeof buffer, 0) == 10 && buffer[0] == digit);
    }
    MUST(pwrite(writer, "ab", 2, 10));
    show_bytes("grown", buffer, pread(reader, buffer, sizeof buffer, 0));
    MUST(ftruncate(writer, 4));
    show_bytes("shrunk", buffer, pread(reader, buffer, sizeof buffer, 0));
    MUST(open("file", O_WRONLY | O_TRUNC));
    show_bytes("emptied", buffer, pread(reader, buffer, sizeof buffer, 0));
    SHOW(pread(reader, buffer, 1, 2L * PAGE));
}

CASE(truncation_shrinks_and_zero_fills) {
    int fd = open_new("file", "0123456789");
    MUST(lseek(fd, 8, SEEK_SET));
    SHOW(ftruncate(fd, 3));
    SHOW(lseek(fd, 0, SEEK_CUR));
    SHOW(truncate("file", 6));
    show_file("file");
    SHOW(ftruncate(fd, -1));
    SHOW(truncate("file", -1));
    SHOW(truncate("missing", 0));
    SHOW(truncate(".", 0));
    SHOW(truncate(bad_pointer(), 0));
    SHOW(creat("file", 0600));
    SHOW(stat_fd(fd).st_size);
}

CASE(fallocate_reserves_and_punches) {
    int fd = open_new("file", "0123456789");
    SHOW(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, PAGE));
    SHOW(stat_fd(fd).st_size);
    SHOW(fallocate(fd, 0, 10, 4));
    SHOW(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2, 3));
    show_file("file");
    SHOW(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 2, 3));
    SHOW(fallocate(fd, 0, 0, 0));
    SHOW(fallocate(fd, 0, -1, 1));
}

CASE(flushing_and_advice_check_their_arguments) {
    int fd = open_new("file", "data");
    int ends[2];
    MUST(pipe(ends));
    SHOW(fsync(fd));
    SHOW(fdatasync(fd));
    SHOW(fsync(MUST(open("file", O_RDONLY))));
    SHOW(fsync(MUST(open(".", O_RDONLY))));
    SHOW(fsync(ends[1]));
    SHOW(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER));
    SHOW(sync_file_range(fd, 0, 0, 0x100));
    SHOW(sync_file_range(ends[1], 0, 0, SYNC_FILE_RANGE_WRITE));
    SHOW(syscall(SYS_fadvise64, fd, 0L, 0L, POSIX_FADV_SEQUENTIAL));
    SHOW(syscall(SYS_fadvise64, fd, 0L, 0L, 77));
    SHOW(syscall(SYS_fadvise64, ends[0], 0L, 0L, POSIX_FADV_NORMAL));
    SHOW(readahead(fd, 0, PAGE));
    SHOW(readahead(ends[0], 0, PAGE));
    SHOW(readahead(CLOSED_FD, 0, PAGE));
    SHOW(write(MUST(open("file", O_WRONLY | O_SYNC)), "s", 1));
}

CASE(sendfile_copies_to_files_and_pipes) {
    int source = open_new("source", "0123456789");
    int target = open_new("target", "");
    int ends[2];
    MUST(pipe(ends));
    off_t offset = 6;
    SHOW(sendfile(target, source, NULL, 3));
    SHOW(sendfile(target, source, &offset, 100));
    SHOW(offset);
    SHOW(sendfile(target, source, &offset, 100));
    show_file("target");
    SHOW(sendfile(ends[1], source, NULL, 100));
    show_read(ends[0]);
    SHOW(sendfile(target, source, bad_pointer(), 1));
    SHOW(sendfile(ends[0], source, NULL, 1));
    SHOW(sendfile(target, CLOSED_FD, NULL, 1));
}

CASE(unlinked_files_stay_usable) {
    int fd = open_new("file", "old");
    MUST(unlink("file"));
    make_file("file", "new");
    SHOW(pwrite(fd, "OLDER", 5, 0));
    SHOW(ftruncate(fd, 4));
    SHOW(fchmod(fd, 0600));
    SHOW(futimens(fd, NULL));
    SHOW(stat_fd(fd).st_nlink);
    show_read(fd);
    show_file("file");
    SHOW(stat_path("file").st_mode & 0777);
}

CASE(private_mappings_show_the_file_and_keep_writes) {
    int fd = open_new("file", "first");
    MUST(pwrite(fd, "second", 6, PAGE));
    char *memory = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, PAGE);
    REQUIRE(memory != MAP_FAILED);
    MUST(close(fd));
    memory[0] = 'S';
    show_bytes("mapping", memory, 8);
    fd = MUST(open("file", O_RDONLY));
    MUST(lseek(fd, PAGE, SEEK_SET));
    show_read(fd);
    SHOW(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, fd, 1));
    SHOW(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, CLOSED_FD, 0));
    SHOW(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, MUST(open("file", O_WRONLY)), 0));
    SHOW(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, MUST(open(".", O_RDONLY)), 0));
}

CASE(large_and_synchronous_changes_complete_before_they_return) {
    int fd = MUST(open("large", O_RDWR | O_CREAT | O_DSYNC, 0644));
    SHOW(write(fd, "start", 5));
    SHOW(fallocate(fd, 0, 0, 4 * MEBIBYTE));
    SHOW(stat_fd(fd).st_size);
    SHOW(ftruncate(fd, 3));
    show_file("large");
}

static void show_pread(int fd, size_t size, off_t offset) {
    char bytes[8];
    memset(bytes, '.', sizeof bytes);
    SHOW(pread(fd, bytes, size, offset));
    show_bytes("buffer", bytes, sizeof bytes);
}

// Enough rereading for the runtime to map the file, whose size then changes under it.
CASE(a_much_read_file_shows_every_change_at_once) {
    static const off_t sizes[] = {3 * PAGE + 50, 3 * PAGE + 2, 3 * PAGE, PAGE + 3, 0, 5 * PAGE};
    static char content[3 * PAGE + 100];
    for (int filler = 0; filler <= 'x'; filler += 'x') {
        int writer = open_new("file", "");
        memset(content, filler, sizeof content);
        REQUIRE(write(writer, content, sizeof content) == sizeof content);
        int fd = MUST(open("file", O_RDONLY));
        for (int i = 0; i < 1000; i++) {
            REQUIRE(pread(fd, content, 8, i) == 8);
        }
        SHOW(pread(fd, bad_pointer(), 8, 0));
        SHOW(pread(fd, content, 8, -1));
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
            MUST(pwrite(writer, &"abcdef"[i], 1, PAGE + 1));
            MUST(ftruncate(writer, sizes[i]));
            show_pread(fd, 8, PAGE);
            show_pread(fd, 8, 3 * PAGE - 4);
            show_pread(fd, 8, 3 * PAGE + 46);
        }
        MUST(close(fd));
        MUST(unlink("file"));
    }
}

// Prints the result, and how often SIGXFSZ has come so far.
#define SHOW_LIMITED(call) (SHOW(call), SHOW(signals_seen))

CASE(no_call_takes_a_file_past_the_size_limit) {
    int large = open_new("large", "");
    MUST(ftruncate(large, 3L * PAGE));
    int fd = open_new("file", "");
    int appender = MUST(open("file", O_WRONLY | O_APPEND));
    handle(SIGXFSZ, count_signal, 0);
    MUST(setrlimit(RLIMIT_FSIZE, &(struct rlimit){PAGE, PAGE}));
    SHOW_LIMITED(ftruncate(fd, PAGE + 1));
    SHOW_LIMITED(truncate("file", PAGE + 1));
    SHOW_LIMITED(fallocate(fd, 0, PAGE, 1));
    SHOW_LIMITED(ftruncate(large, 2L * PAGE));
    SHOW_LIMITED(ftruncate(fd, PAGE - 2));
    SHOW_LIMITED(write(appender, "abcd", 4));
    SHOW_LIMITED(write(appender, "abcd", 4));
    for (int i = 0; i < 4; i++) { // Often enough for the file to be handed in.
        SHOW_LIMITED(pwrite(fd, "abcd", 4, PAGE - 1));
        SHOW_LIMITED(pwrite(fd, "abcd", 4, PAGE));
        SHOW_LIMITED(pwrite(fd, "", 0, PAGE));
    }
    SHOW(stat_fd(fd).st_size);
}

// File systems differ in whether they write the part before the bad page.
CASE(a_write_with_a_bad_page_changes_only_what_it_counts) {
    int fd = open_new("file", "old content");
    char bytes[4] = "";
    long count = writev(fd, (struct iovec[]){{"new", 3}, {bad_pointer(), 3}}, 2);
    MUST(pread(fd, bytes, 3, 0));
    CHECK(count == 3 || (count == -1 && errno == EFAULT));
    CHECK(strcmp(bytes, count == 3 ? "new" : "old") == 0);
}

CASE(a_read_after_an_append_gets_what_another_has_appended_since) {
    int first = MUST(open("log", O_RDWR | O_CREAT | O_APPEND, 0644));
    int second = MUST(open("log", O_WRONLY | O_APPEND));
    MUST(write(first, "own", 3));
    MUST(write(second, "other", 5));
    show_read(first);
}
