// Writes numbered records in four ways, and prints each number once it is durable.
// `records FIRST` goes on from there for ever. `records FIRST END` verifies that range.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    RECORD_SIZE = 3000,
    FOLDERS = 7,
    WAYS = 4,
};

static char record[RECORD_SIZE];

static long must(long result, const char *what) {
    if (result < 0) {
        perror(what);
        exit(1);
    }
    return result;
}

/* Fills in the record, and returns its offset in the file that it names. */
static off_t describe(long number, char path[64]) {
    static const char *const names[WAYS] = {NULL, "fsync", "dsync", "msync"};
    for (int i = 0; i < RECORD_SIZE; i++) {
        record[i] = (char)(1 + (number * 31 + i) % 251);
    }
    if (number % WAYS == 0) {
        (void)snprintf(path, 64, "folder-%ld/record-%ld", number % FOLDERS, number);
        return 0;
    }
    (void)snprintf(path, 64, "%s", names[number % WAYS]);
    return number / WAYS * RECORD_SIZE;
}

static void store_by_renaming(char *path) {
    int fd = (int)must(open("draft", O_WRONLY | O_CREAT | O_TRUNC, 0644), "open");
    must(write(fd, record, RECORD_SIZE), "write");
    must(fsync(fd), "fsync");
    close(fd);
    must(rename("draft", path), "rename");
    *strchr(path, '/') = '\0';
    fd = (int)must(open(path, O_RDONLY), "open");
    must(fsync(fd), "fsync");
    close(fd);
}

static void store_in_place(const char *path, off_t offset) {
    int fd = (int)must(open(path, O_RDWR | O_CREAT | (*path == 'd' ? O_DSYNC : 0), 0644), "open");
    if (*path == 'm') {
        size_t size = (size_t)offset + RECORD_SIZE;
        must(ftruncate(fd, (off_t)size), "ftruncate");
        char *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        must(mapping == MAP_FAILED ? -1 : 0, "mmap");
        memcpy(mapping + offset, record, RECORD_SIZE);
        must(msync(mapping, size, MS_SYNC), "msync");
        munmap(mapping, size);
    } else {
        must(pwrite(fd, record, RECORD_SIZE, offset), "pwrite");
        must(*path == 'f' ? fsync(fd) : 0, "fsync");
    }
    close(fd);
}

/* Work that nobody flushes, so that a kill often finds blocks and names on the move. */
static void churn(long number) {
    static char filler[200 * 1024];
    memset(filler, (int)number, sizeof filler);
    mkdir("scratch", 0755);
    int fd = (int)must(open("scratch/new", O_WRONLY | O_CREAT | O_TRUNC, 0644), "open");
    must(write(fd, filler, sizeof filler), "write");
    must(rename("scratch/new", "old"), "rename");
    rmdir("scratch");
    must(write(fd, filler, sizeof filler / 2), "write");
    close(fd);
}

static int verify(long first, long end) {
    for (long number = first; number < end; number++) {
        char path[64];
        char found[RECORD_SIZE];
        off_t offset = describe(number, path);
        int fd = (int)must(open(path, O_RDONLY), path);
        if (pread(fd, found, RECORD_SIZE, offset) != RECORD_SIZE ||
            memcmp(found, record, RECORD_SIZE) != 0) {
            printf("record %ld in %s is wrong\n", number, path);
            return 1;
        }
        close(fd);
    }
    return 0;
}

int main(int argc, char **argv) {
    long number = strtol(argv[1], NULL, 10);
    if (argc > 2) {
        return verify(number, strtol(argv[2], NULL, 10));
    }
    char path[64];
    for (int i = 0; i < FOLDERS; i++) {
        (void)snprintf(path, sizeof path, "folder-%d", i);
        mkdir(path, 0755);
    }
    for (;; number++) {
        off_t offset = describe(number, path);
        if (number % WAYS == 0) {
            store_by_renaming(path);
        } else {
            store_in_place(path, offset);
        }
        dprintf(STDOUT_FILENO, "%ld\n", number);
        churn(number);
    }
}
