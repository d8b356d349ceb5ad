/* Makes the file calls that standard input names, one a line, and answers each with a line.
 *
 *   file_calls ROOT [--times]
 *
 * A place is "r:PATH", which is an absolute path beneath ROOT; "c:PATH", which is relative to the
 * working directory; or "N:PATH", which is relative to the descriptor in slot N. An empty line is
 * echoed, and flushes the answers. Answers hold only what every file system of Linux agrees on.
 * --times adds the clock's times, for two programs that look at the same files.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

enum {
    SLOTS = 8,
    MAX_WORDS = 6,
    MAX_NAMES = 256,
    MAPPED_BYTES = 5 * 4096,
    BUFFER_BYTES = 1 << 20,
    LATEST_SET_TIME = 1000000000, /* A later time came from the clock. */
};

struct place {
    int directory;
    char path[PATH_MAX];
};

struct mapping {
    volatile unsigned char *bytes;
    int file;
};

static const char *root;
static bool shows_times;
static char *words[MAX_WORDS];
static int slots[SLOTS];
static struct mapping mappings[SLOTS];
static _Alignas(struct dirent64) char buffer[BUFFER_BYTES];
static sigjmp_buf after_bus_error;

static long number(int word) {
    return strtol(words[word], NULL, 0);
}

static int slot(int word) {
    return slots[number(word)];
}

static struct place place(int word) {
    const char *text = words[word];
    struct place result = {.directory = AT_FDCWD};
    if (text[0] == 'r') {
        snprintf(result.path, sizeof result.path, "%s/%s", root, text + 2);
        return result;
    }
    if (text[0] != 'c') {
        result.directory = slots[text[0] - '0'];
    }
    snprintf(result.path, sizeof result.path, "%s", text + 2);
    return result;
}

/* Prints the error, if there is one. */
static bool failed(long result) {
    if (result < 0) {
        printf("%s", strerrorname_np(errno));
    }
    return result < 0;
}

static void answer(long result) {
    if (!failed(result)) {
        printf("%ld", result);
    }
}

static void answer_bytes(long count) {
    if (failed(count)) {
        return;
    }
    uint32_t sum = 0;
    for (long index = 0; index < count; index++) {
        sum = sum * 31 + (unsigned char)buffer[index];
    }
    printf("%ld bytes, sum %08x", count, sum);
}

static void answer_status(int result, const struct stat *status) {
    if (failed(result)) {
        return;
    }
    printf("%s mode=%o links=%ju", S_ISDIR(status->st_mode) ? "folder" : "file", status->st_mode,
           (uintmax_t)status->st_nlink);
    if (!S_ISDIR(status->st_mode)) {
        printf(" size=%jd", (intmax_t)status->st_size);
    }
    if (shows_times || status->st_mtime <= LATEST_SET_TIME) {
        printf(" mtime=%ld.%09ld", status->st_mtime, status->st_mtim.tv_nsec);
    }
    if (shows_times) {
        printf(" ctime=%ld.%09ld", status->st_ctime, status->st_ctim.tv_nsec);
    }
}

static int compare_names(const void *first, const void *second) {
    return strcmp(first, second);
}

static void answer_names(char names[][NAME_MAX], size_t count) {
    qsort(names, count, NAME_MAX, compare_names);
    printf("%zu names:", count);
    for (size_t index = 0; index < count; index++) {
        printf(" %s", names[index]);
    }
}

/* The buffer is small, so that most listings take several calls. */
static void answer_listing(int directory) {
    static char names[MAX_NAMES][NAME_MAX];
    size_t count = 0;
    ssize_t size;
    while ((size = getdents64(directory, buffer, 96)) > 0 && count < MAX_NAMES - 4) {
        for (ssize_t offset = 0; offset < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(buffer + offset);
            snprintf(names[count++], NAME_MAX, "%.200s/%d", entry->d_name, entry->d_type);
            offset += entry->d_reclen;
        }
    }
    if (!failed(size)) {
        answer_names(names, count);
    }
}

/* Names */

static int open_place(int word, int flags, mode_t mode) {
    struct place target = place(word);
    return openat(target.directory, target.path, flags, mode);
}

static void do_open(void) { /* SLOT PLACE FLAGS MODE */
    int opened = open_place(2, (int)number(3), (mode_t)number(4));
    if (!failed(opened)) {
        close(slot(1));
        slots[number(1)] = opened;
        answer(0);
    }
}

static void do_close(void) { /* SLOT */
    answer(close(slot(1)));
    slots[number(1)] = -1;
}

static void do_mkdir(void) { /* PLACE MODE */
    struct place target = place(1);
    answer(mkdirat(target.directory, target.path, (mode_t)number(2)));
}

static void do_unlink(void) { /* PLACE FLAGS */
    struct place target = place(1);
    answer(unlinkat(target.directory, target.path, (int)number(2)));
}

static void do_rename(void) { /* PLACE PLACE FLAGS */
    struct place from = place(1);
    struct place to = place(2);
    answer(renameat2(from.directory, from.path, to.directory, to.path, (unsigned)number(3)));
}

static void do_link(void) { /* PLACE PLACE FLAGS */
    struct place from = place(1);
    struct place to = place(2);
    answer(linkat(from.directory, from.path, to.directory, to.path, (int)number(3)));
}

static void do_flink(void) { /* SLOT PLACE */
    char from[PATH_MAX];
    struct place to = place(2);
    snprintf(from, sizeof from, "/proc/self/fd/%d", slot(1));
    answer(linkat(AT_FDCWD, from, to.directory, to.path, AT_SYMLINK_FOLLOW));
}

static void do_symlink(void) { /* TEXT PLACE */
    struct place target = place(2);
    answer(symlinkat(words[1], target.directory, target.path));
}

static void do_readlink(void) { /* PLACE */
    struct place target = place(1);
    ssize_t size = readlinkat(target.directory, target.path, buffer, PATH_MAX);
    if (!failed(size)) {
        printf("%.*s", (int)size, buffer);
    }
}

static void do_list(void) { /* PLACE */
    int directory = open_place(1, O_RDONLY | O_DIRECTORY, 0);
    if (!failed(directory)) {
        answer_listing(directory);
        close(directory);
    }
}

static void do_flist(void) { /* SLOT */
    if (!failed(lseek(slot(1), 0, SEEK_SET))) {
        answer_listing(slot(1));
    }
}

static void do_chdir(void) { /* PLACE */
    answer(chdir(place(1).path));
}

static void do_fchdir(void) { /* SLOT */
    answer(fchdir(slot(1)));
}

static void do_getcwd(void) {
    if (!failed(getcwd(buffer, PATH_MAX) ? 0 : -1)) {
        bool is_inside = strncmp(buffer, root, strlen(root)) == 0;
        printf("%s", is_inside ? buffer + strlen(root) : buffer);
    }
}

/* Attributes */

static int stat_place(int word, struct stat *status, int flags) {
    struct place target = place(word);
    return fstatat(target.directory, target.path, status, flags);
}

static void do_stat(void) { /* PLACE */
    struct stat status;
    answer_status(stat_place(1, &status, 0), &status);
}

static void do_lstat(void) { /* PLACE */
    struct stat status;
    answer_status(stat_place(1, &status, AT_SYMLINK_NOFOLLOW), &status);
}

static void do_fstat(void) { /* SLOT */
    struct stat status;
    answer_status(fstat(slot(1), &status), &status);
}

static void do_same(void) { /* PLACE PLACE */
    struct stat first;
    struct stat second;
    if (!failed(stat_place(1, &first, 0)) && !failed(stat_place(2, &second, 0))) {
        answer(first.st_dev == second.st_dev && first.st_ino == second.st_ino);
    }
}

static void do_access(void) { /* PLACE MODE */
    struct place target = place(1);
    answer(faccessat(target.directory, target.path, (int)number(2), 0));
}

static void do_chmod(void) { /* PLACE MODE */
    struct place target = place(1);
    answer(fchmodat(target.directory, target.path, (mode_t)number(2), 0));
}

static void do_fchmod(void) { /* SLOT MODE */
    answer(fchmod(slot(1), (mode_t)number(2)));
}

static void do_utimens(void) { /* PLACE SECONDS NANOSECONDS FLAGS */
    struct place target = place(1);
    struct timespec times[] = {{number(2), 0}, {number(2), number(3)}};
    answer(utimensat(target.directory, target.path, times, (int)number(4)));
}

static void do_futimens(void) { /* SLOT SECONDS NANOSECONDS */
    struct timespec times[] = {{number(2), 0}, {number(2), number(3)}};
    answer(futimens(slot(1), times));
}

static size_t fill_buffer(int size_word, int seed_word) {
    size_t size = (size_t)number(size_word);
    size_t seed = (size_t)number(seed_word);
    for (size_t index = 0; index < size; index++) {
        buffer[index] = (char)((seed + index) % 251 + 1);
    }
    return size;
}

static void do_setxattr(void) { /* PLACE NAME SIZE SEED FLAGS */
    answer(setxattr(place(1).path, words[2], buffer, fill_buffer(3, 4), (int)number(5)));
}

static void do_fsetxattr(void) { /* SLOT NAME SIZE SEED FLAGS */
    answer(fsetxattr(slot(1), words[2], buffer, fill_buffer(3, 4), (int)number(5)));
}

static void do_getxattr(void) { /* PLACE NAME ROOM */
    answer_bytes(getxattr(place(1).path, words[2], buffer, (size_t)number(3)));
}

static void do_fgetxattr(void) { /* SLOT NAME ROOM */
    answer_bytes(fgetxattr(slot(1), words[2], buffer, (size_t)number(3)));
}

static void do_removexattr(void) { /* PLACE NAME */
    answer(removexattr(place(1).path, words[2]));
}

/* Leaves out the labels that a host's security module adds. */
static void do_listxattr(void) { /* PLACE */
    static char names[MAX_NAMES][NAME_MAX];
    size_t count = 0;
    ssize_t size = listxattr(place(1).path, buffer, MAX_NAMES);
    for (ssize_t offset = 0; offset < size; offset += (ssize_t)strlen(buffer + offset) + 1) {
        if (strncmp(buffer + offset, "security.", strlen("security.")) != 0) {
            snprintf(names[count++], NAME_MAX, "%.200s", buffer + offset);
        }
    }
    if (!failed(size)) {
        answer_names(names, count);
    }
}

/* Contents */

static void do_cat(void) { /* PLACE */
    int file = open_place(1, O_RDONLY, 0);
    if (!failed(file)) {
        answer_bytes(read(file, buffer, sizeof buffer));
        close(file);
    }
}

static void do_put(void) { /* PLACE FLAGS SIZE SEED */
    int file = open_place(1, O_WRONLY | (int)number(2), 0666);
    if (!failed(file)) {
        answer(write(file, buffer, fill_buffer(3, 4)));
        failed(close(file));
    }
}

static void do_read(void) { /* SLOT SIZE */
    answer_bytes(read(slot(1), buffer, (size_t)number(2)));
}

static void do_pread(void) { /* SLOT SIZE OFFSET */
    answer_bytes(pread(slot(1), buffer, (size_t)number(2), number(3)));
}

static void do_write(void) { /* SLOT SIZE SEED */
    answer(write(slot(1), buffer, fill_buffer(2, 3)));
}

static void do_pwrite(void) { /* SLOT SIZE SEED OFFSET */
    answer(pwrite(slot(1), buffer, fill_buffer(2, 3), number(4)));
}

/* What an offset in a directory means is up to the file system. */
static void do_seek(void) { /* SLOT OFFSET WHENCE */
    struct stat status;
    if (!failed(fstat(slot(1), &status)) && !S_ISDIR(status.st_mode)) {
        answer(lseek(slot(1), number(2), (int)number(3)));
    }
    printf(".");
}

/* File systems disagree on whether it changes the time if the size stays, so it always changes. */
static void do_truncate(void) { /* PLACE SIZE */
    struct stat status;
    bool has_that_size = stat_place(1, &status, 0) == 0 && status.st_size == number(2);
    answer(truncate(place(1).path, number(2) + has_that_size));
}

static void do_ftruncate(void) { /* SLOT SIZE */
    answer(ftruncate(slot(1), number(2)));
}

/* Mappings */

static void on_bus_error(int signal_number) {
    (void)signal_number;
    siglongjmp(after_bus_error, 1);
}

static void drop_mapping(struct mapping *mapping) {
    if (mapping->bytes) {
        munmap((void *)mapping->bytes, MAPPED_BYTES);
        close(mapping->file);
        mapping->bytes = NULL;
    }
}

/* Answers with a sum of the bytes up to the first page that the file does not reach. */
static void answer_mapped(const struct mapping *mapping) {
    static volatile long count;
    count = 0;
    if (sigsetjmp(after_bus_error, 1) == 0) {
        for (; count < MAPPED_BYTES; count++) {
            buffer[count] = (char)mapping->bytes[count];
        }
    }
    answer_bytes(count);
}

/* A mapping of a descriptor that cannot write is read once and dropped. On Linux's overlay it would
 * stay with the lower file when that is copied up, and a sandbox may do the same. */
static void do_map(void) { /* MAPPING SLOT FLAGS */
    struct mapping *mapping = &mappings[number(1)];
    bool can_write = (fcntl(slot(2), F_GETFL) & O_ACCMODE) == O_RDWR;
    int protection = can_write ? PROT_READ | PROT_WRITE : PROT_READ;
    void *bytes = mmap(NULL, MAPPED_BYTES, protection, (int)number(3), slot(2), 0);
    if (failed(bytes == MAP_FAILED ? -1 : 0)) {
        return;
    }
    struct mapping made = {bytes, dup(slot(2))};
    answer_mapped(&made);
    if (can_write) {
        drop_mapping(mapping);
        *mapping = made;
    } else {
        drop_mapping(&made);
    }
}

static void do_unmap(void) { /* MAPPING */
    drop_mapping(&mappings[number(1)]);
    answer(0);
}

static void do_load(void) { /* MAPPING */
    const struct mapping *mapping = &mappings[number(1)];
    if (mapping->bytes) {
        answer_mapped(mapping);
    } else {
        printf("unmapped");
    }
}

/* It stays inside the file, since file systems disagree on stores past the end. They also disagree
 * on when a store changes the time, so the time is set, unless the times themselves are compared.
 */
static void do_store(void) { /* MAPPING OFFSET BYTE */
    const struct mapping *mapping = &mappings[number(1)];
    struct stat status;
    if (!mapping->bytes || fstat(mapping->file, &status) != 0 || status.st_size == 0) {
        printf("nowhere");
    } else if (sigsetjmp(after_bus_error, 1) == 0) {
        mapping->bytes[number(2) % status.st_size % MAPPED_BYTES] = (unsigned char)number(3);
        answer(shows_times ? 0 : futimens(mapping->file, NULL));
    } else {
        printf("SIGBUS");
    }
}

/* The child carries on, with the descriptors and mappings that it has inherited. */
static void do_fork(void) {
    fflush(stdout);
    pid_t child = fork();
    if (child > 0) {
        int status;
        _exit(waitpid(child, &status, 0) == child && status == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    answer(child);
}

#define CALL(name)                                                                                 \
    { #name, do_##name }
static const struct {
    const char *name;
    void (*make)(void);
} calls[] = {
    CALL(open),     CALL(close),     CALL(mkdir),       CALL(unlink),    CALL(rename),
    CALL(link),     CALL(flink),     CALL(symlink),     CALL(readlink),  CALL(list),
    CALL(flist),    CALL(chdir),     CALL(fchdir),      CALL(getcwd),    CALL(stat),
    CALL(lstat),    CALL(fstat),     CALL(same),        CALL(access),    CALL(chmod),
    CALL(fchmod),   CALL(utimens),   CALL(futimens),    CALL(setxattr),  CALL(fsetxattr),
    CALL(getxattr), CALL(fgetxattr), CALL(removexattr), CALL(listxattr), CALL(cat),
    CALL(put),      CALL(read),      CALL(pread),       CALL(write),     CALL(pwrite),
    CALL(seek),     CALL(truncate),  CALL(ftruncate),   CALL(map),       CALL(unmap),
    CALL(load),     CALL(store),     CALL(fork),
};

static void make_call(void) {
    for (size_t index = 0; index < sizeof calls / sizeof *calls; index++) {
        if (strcmp(calls[index].name, words[0]) == 0) {
            calls[index].make();
            return;
        }
    }
    fprintf(stderr, "file_calls: no call is named %s\n", words[0]);
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv) {
    root = argv[1];
    shows_times = argc > 2;
    memset(slots, -1, sizeof slots);
    signal(SIGBUS, on_bus_error);
    char line[2 * PATH_MAX];
    while (fgets(line, sizeof line, stdin)) {
        for (int index = 0; index < MAX_WORDS; index++) {
            words[index] = strtok(index == 0 ? line : NULL, " \n");
        }
        if (words[0]) {
            make_call();
        }
        putchar('\n');
        if (!words[0]) {
            fflush(stdout);
        }
    }
    return EXIT_SUCCESS;
}
