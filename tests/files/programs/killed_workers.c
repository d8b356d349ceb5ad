/* Kills processes in the middle of file operations, and checks that the tree stays whole.
 *
 *   killed_workers fill         makes the first files, in the working directory
 *   killed_workers SEED KILLS   kills and replaces workers, with walks between; then removes all
 *
 * Workers do anything in "mixed". In "moved" they only rename, and never over another name, so that
 * folder must always hold as many files and folders as it began with.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

enum {
    WORKERS = 3,
    KILLS_PER_WALK = 15,
    NAMES = 4,        /* In any folder: "a" to "d". */
    FIRST_FILES = 28, /* What fill_folder makes. */
    MAX_FILES = 1 << 14,
    DATA_BYTES = 70000,
};

struct file {
    ino_t inode;
    nlink_t links;
    nlink_t names_found;
};

static char data[DATA_BYTES];
static struct file files[MAX_FILES];
static size_t file_count;
static atomic_long *successes; /* Shared with the workers. It orders nothing. */

static _Noreturn void fail(const char *what, const char *path) {
    fprintf(stderr, "%s: %s (last error: %s)\n", path, what, strerror(errno));
    exit(EXIT_FAILURE);
}

static void require(bool condition, const char *what, const char *path) {
    if (!condition) {
        fail(what, path);
    }
}

static int below(int bound) {
    return (int)(random() % bound);
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes three folders deep. */
static void fill_folder(const char *path, int depth) {
    require(mkdir(path, 0755) == 0, "mkdir", path);
    for (int index = 0; index < NAMES; index++) {
        char child[PATH_MAX];
        snprintf(child, sizeof child, "%s/%c", path, 'a' + index);
        if (index < 2 && depth < 2) {
            fill_folder(child, depth + 1);
            continue;
        }
        int file = open(child, O_WRONLY | O_CREAT | O_EXCL, 0644);
        require(write(file, data, 5000) == 5000 && close(file) == 0, "write", child);
    }
}

/* Workers */

static void choose_path(char path[PATH_MAX], const char *top) {
    char *end = stpcpy(path, top);
    for (int depth = 1 + below(3); depth > 0; depth--) {
        end += sprintf(end, "/%c", 'a' + below(NAMES));
    }
}

/* Files stay open at random, so that some are unlinked, and most workers die holding some. */
static int use_file(const char *path, int flags) {
    static int held = -1;
    int file = open(path, flags, 0644);
    if (file < 0) {
        return -1;
    }
    int result = pwrite(file, data, (size_t)below(DATA_BYTES), below(9000)) < 0 ? -1 : 0;
    if (below(3) == 0) {
        result |= ftruncate(file, below(DATA_BYTES));
    }
    if (below(3) == 0) {
        void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        require(page != MAP_FAILED, "mmap", path);
        require(munmap(page, 4096) == 0, "munmap", path);
    }
    close(held);
    held = file;
    return result;
}

static int list(const char *path) {
    DIR *listing = opendir(path);
    if (!listing) {
        return -1;
    }
    while (readdir(listing)) {
    }
    return closedir(listing);
}

static int operate(char path[PATH_MAX]) {
    char other[PATH_MAX];
    struct stat status;
    bool only_moves = below(4) == 0;
    choose_path(path, only_moves ? "moved" : "mixed");
    choose_path(other, only_moves ? "moved" : "mixed");
    if (only_moves) {
        unsigned flags = below(2) ? RENAME_NOREPLACE : RENAME_EXCHANGE;
        return renameat2(AT_FDCWD, path, AT_FDCWD, other, flags);
    }
    switch (below(16)) {
    case 0:
        return use_file(path, O_RDWR | O_CREAT);
    case 1:
        return use_file(path, O_RDWR | O_CREAT | O_TRUNC);
    case 2:
        return use_file(path, O_RDWR | O_TMPFILE);
    case 3:
    case 4:
        return mkdir(path, 0755);
    case 5:
        return rmdir(path);
    case 6:
    case 7:
        return unlink(path);
    case 8:
        return link(path, other);
    case 9:
        return symlink("a", path);
    case 10:
        return rename(path, other);
    case 11:
        return renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE);
    case 12:
        return below(2) ? chmod(path, 0700 | (mode_t)below(0100))
                        : utimensat(AT_FDCWD, path, NULL, 0);
    case 13:
        return setxattr(path, "user.note", data, (size_t)below(200), 0);
    case 14:
        return list(path);
    default:
        return stat(path, &status);
    }
}

/* These say that something is damaged, or that what the dead held was never given back. */
static bool is_harm(int error) {
    return error == EIO || error == EUCLEAN || error == EBADF || error == EFAULT ||
           error == ENOSPC || error == ENOMEM || error == EMFILE || error == ENFILE;
}

static pid_t start_worker(void) {
    unsigned seed = (unsigned)random();
    pid_t worker = fork();
    require(worker >= 0, "fork", "a worker");
    if (worker > 0) {
        return worker;
    }
    srandom(seed);
    for (;;) {
        char path[PATH_MAX];
        if (operate(path) == 0) {
            atomic_fetch_add(successes, 1);
        } else {
            require(!is_harm(errno), "an operation failed", path);
        }
    }
}

static void kill_worker(pid_t worker) {
    int status;
    require(kill(worker, SIGKILL) == 0 && waitpid(worker, &status, 0) == worker, "kill",
            "a worker");
    require(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "ended by itself", "a worker");
}

/* So the survivors of each kill have to show that they can still work. */
static void await_progress(void) {
    long goal = atomic_load(successes) + WORKERS + below(30);
    while (atomic_load(successes) < goal) {
        require(waitpid(-1, NULL, WNOHANG) == 0, "ended by itself", "a worker");
        nanosleep(&(struct timespec){.tv_nsec = below(200000)}, NULL);
    }
}

static void kill_workers_at_random(void) {
    pid_t workers[WORKERS];
    for (int index = 0; index < WORKERS; index++) {
        workers[index] = start_worker();
    }
    for (int kills = WORKERS; kills < KILLS_PER_WALK; kills++) {
        int index = below(WORKERS);
        await_progress();
        kill_worker(workers[index]);
        workers[index] = start_worker();
    }
    for (int index = 0; index < WORKERS; index++) {
        kill_worker(workers[index]);
    }
}

/* The walk */

static void count_name(const struct stat *status, const char *path) {
    size_t index = 0;
    while (index < file_count && files[index].inode != status->st_ino) {
        index++;
    }
    if (index == file_count) {
        require(file_count < MAX_FILES, "too many files", path);
        files[file_count++] = (struct file){status->st_ino, status->st_nlink, 0};
    }
    require(files[index].links == status->st_nlink, "its names disagree on the links", path);
    files[index].names_found++;
}

static void check_contents(const char *path, const struct stat *status) {
    static char contents[2 * DATA_BYTES];
    if (S_ISLNK(status->st_mode)) {
        require(readlink(path, contents, sizeof contents) == 1 && *contents == 'a', "readlink",
                path);
        return;
    }
    int file = open(path, O_RDONLY);
    require(file >= 0, "open", path);
    require(read(file, contents, sizeof contents) == status->st_size, "is not of its size", path);
    require(close(file) == 0, "close", path);
}

/* Gives each name's type, or DT_UNKNOWN if it is not listed. */
static void read_listing(const char *path, unsigned char types[NAMES]) {
    DIR *listing = opendir(path);
    if (!listing) {
        fail("opendir", path);
    }
    for (const struct dirent *entry; (errno = 0, entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            int index = entry->d_name[0] - 'a';
            require(index >= 0 && index < NAMES && !entry->d_name[1], "lists a stray name", path);
            require(types[index] == DT_UNKNOWN, "lists a name twice", path);
            types[index] = entry->d_type;
        }
    }
    require(errno == 0 && closedir(listing) == 0, "readdir", path);
}

/* Returns how many files and folders lie beneath. */
/* NOLINTNEXTLINE(misc-no-recursion): the workers make shallow trees. */
static int walk(const char *path, bool removes) {
    unsigned char types[NAMES] = {DT_UNKNOWN};
    struct stat own;
    struct stat status;
    nlink_t links = 2;
    int found = 0;
    require(lstat(path, &own) == 0, "lstat", path);
    read_listing(path, types);
    for (int index = 0; index < NAMES; index++) {
        char child[PATH_MAX];
        int length = snprintf(child, sizeof child, "%s/%c", path, 'a' + index);
        if (types[index] == DT_UNKNOWN) {
            require(lstat(child, &status) != 0 && errno == ENOENT, "is not listed", child);
            continue;
        }
        require(lstat(child, &status) == 0, "is listed but cannot be looked up", child);
        require(IFTODT(status.st_mode) == types[index], "is listed as another type", child);
        found++;
        if (S_ISDIR(status.st_mode)) {
            links++;
            snprintf(child + length, sizeof child - (size_t)length, "/..");
            require(stat(child, &status) == 0 && status.st_ino == own.st_ino, "is astray", child);
            child[length] = '\0';
            found += walk(child, removes);
        } else if (removes) {
            require(unlink(child) == 0, "unlink", child);
        } else {
            count_name(&status, child);
            check_contents(child, &status);
        }
    }
    /* One link is how an overlay says that it does not count them. */
    require(own.st_nlink == links || own.st_nlink == 1, "has the wrong count of links", path);
    require(!removes || rmdir(path) == 0, "rmdir", path);
    return found;
}

static void check_tree(void) {
    file_count = 0;
    walk("mixed", false);
    require(walk("moved", false) == FIRST_FILES, "a rename lost or doubled something", "moved");
    for (size_t index = 0; index < file_count; index++) {
        require(files[index].names_found == files[index].links, "links do not add up", "a file");
    }
}

int main(int argc, char **argv) {
    memset(data, 'x', sizeof data);
    if (argc == 2) {
        fill_folder("mixed", 0);
        fill_folder("moved", 0);
        return EXIT_SUCCESS;
    }
    srandom((unsigned)strtoul(argv[1], NULL, 10));
    successes =
        mmap(NULL, sizeof *successes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(successes != MAP_FAILED, "mmap", "the counter");
    for (long kills = strtol(argv[2], NULL, 10); kills > 0; kills -= KILLS_PER_WALK) {
        kill_workers_at_random();
        check_tree();
    }
    walk("mixed", true);
    walk("moved", true);
    puts("whole");
    return EXIT_SUCCESS;
}
