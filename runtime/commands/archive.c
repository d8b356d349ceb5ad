/*
 * Copies files through the standard streams, for a sandbox that may have no program to do it.
 * liteshield/manager/commands/archive.py is the other side.
 *
 * An entry is a header and a name. A file's bytes, or a link's target, follow in pieces that each
 * start with their size, and end with an empty one. A directory's entries follow it, and end with
 * a header of zeros. The name of whatever has failed goes to standard error.
 */
#include "commands/commands.h"

#include "clock.h"
#include "dispatch.h"
#include "text.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_DEPTH = 128,
    LISTING_SIZE = 2048,
    PERMISSIONS = 0777,
};

struct header {
    uint32_t mode;
    uint32_t name_size;
    int64_t modified; /* in nanoseconds, or 0 for now */
};

static struct {
    uint32_t size;
    char bytes[LARGEST_PIECE];
} piece RARELY_USED;

static struct level {
    _Alignas(8) char listing[LISTING_SIZE];
    char name[NAME_MAX + 1];
} levels[MAX_DEPTH] RARELY_USED;

static long write_all(long fd, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        long count = policed_call(SYS_write, fd, (const char *)bytes + done, size - done);
        if (count < 0) {
            return count;
        }
        done += (size_t)count;
    }
    return 0;
}

static long read_all(void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        long count = own_call(SYS_read, STDIN_FILENO, (char *)bytes + done, size - done);
        if (count <= 0) {
            return count ? count : -EPIPE;
        }
        done += (size_t)count;
    }
    return 0;
}

/* Each level adds its name as the failure passes it, so the innermost comes first. */
static long naming(const char *name, long result) {
    if (result < 0) {
        write_all(STDERR_FILENO, name, strlen(name) + 1);
    }
    return result;
}

static long closing(long fd, long result) {
    long closed = own_call(SYS_close, fd);
    return result < 0 ? result : closed;
}

static long send_piece(long size) {
    piece.size = (uint32_t)size;
    return size < 0 ? size : write_all(STDOUT_FILENO, &piece, sizeof piece.size + (size_t)size);
}

static long pack_bytes(long fd) {
    long result;
    do {
        result = send_piece(policed_call(SYS_read, fd, piece.bytes, sizeof piece.bytes));
    } while (result == 0 && piece.size > 0);
    return result;
}

// NOLINTBEGIN(misc-no-recursion): bounded by MAX_DEPTH
static long pack(long parent, const char *name, int flags, int depth);

static long pack_children(long fd, int depth) {
    char *listing = levels[depth].listing;
    long size;
    while ((size = policed_call(SYS_getdents64, fd, listing, LISTING_SIZE)) > 0) {
        for (long at = 0; at < size; at += ((struct dirent64 *)(listing + at))->d_reclen) {
            const char *name = ((struct dirent64 *)(listing + at))->d_name;
            bool is_dots = text_equals(name, ".") || text_equals(name, "..");
            long result =
                is_dots ? 0 : naming(name, pack(fd, name, AT_SYMLINK_NOFOLLOW, depth + 1));
            if (result < 0) {
                return result;
            }
        }
    }
    return size < 0 ? size : write_all(STDOUT_FILENO, &(struct header){0}, sizeof(struct header));
}

static long pack_contents(long parent, const char *name, mode_t mode, int depth) {
    if (S_ISLNK(mode)) {
        long result = send_piece(policed_call(SYS_readlinkat, parent, name, piece.bytes, PATH_MAX));
        return result < 0 ? result : send_piece(0);
    }
    if (!S_ISREG(mode) && !S_ISDIR(mode)) {
        return 0;
    }
    long fd = policed_call(SYS_openat, parent, name, O_RDONLY | O_NONBLOCK);
    return fd < 0 ? fd : closing(fd, S_ISDIR(mode) ? pack_children(fd, depth) : pack_bytes(fd));
}

static long pack(long parent, const char *name, int flags, int depth) {
    struct stat status;
    long result = depth < MAX_DEPTH ? policed_call(SYS_newfstatat, parent, name, &status, flags)
                                    : -ENAMETOOLONG;
    if (result < 0) {
        return result;
    }
    struct header entry = {status.st_mode, depth ? (uint32_t)strlen(name) : 0,
                           nanos_from(status.st_mtim.tv_sec, status.st_mtim.tv_nsec)};
    result = write_all(STDOUT_FILENO, &entry, sizeof entry);
    result = result < 0 ? result : write_all(STDOUT_FILENO, name, entry.name_size);
    return result < 0 ? result : pack_contents(parent, name, status.st_mode, depth);
}

long archive_pack(const char *path, bool follows_link) {
    return pack(AT_FDCWD, path, follows_link ? 0 : AT_SYMLINK_NOFOLLOW, 0);
}

static long receive_piece(void) {
    long result = read_all(&piece.size, sizeof piece.size);
    if (result == 0 && piece.size >= sizeof piece.bytes) {
        return -EINVAL;
    }
    result = result < 0 ? result : read_all(piece.bytes, piece.size);
    if (result == 0) {
        piece.bytes[piece.size] = '\0';
    }
    return result;
}

static long receive_entry(struct header *entry, char name[NAME_MAX + 1]) {
    long result = read_all(entry, sizeof *entry);
    if (result < 0 || entry->name_size > NAME_MAX) {
        return result < 0 ? result : -ENAMETOOLONG;
    }
    name[entry->name_size] = '\0';
    return read_all(name, entry->name_size);
}

static long unpack_bytes(long fd) {
    long result;
    do {
        result = receive_piece();
        result = result < 0 ? result : write_all(fd, piece.bytes, piece.size);
    } while (result == 0 && piece.size > 0);
    return result;
}

static long unpack_link(long parent, const char *name) {
    long result = receive_piece();
    if (result == 0) {
        policed_call(SYS_unlinkat, parent, name, 0);
        result = policed_call(SYS_symlinkat, piece.bytes, parent, name);
    }
    return result < 0 ? result : receive_piece();
}

static long unpack(long parent, const char *name, const struct header *entry, int depth);

static long unpack_children(long fd, int depth) {
    char *name = levels[depth].name;
    for (;;) {
        struct header entry;
        long result = receive_entry(&entry, name);
        if (result < 0 || !entry.mode) {
            return result;
        }
        result = naming(name, unpack(fd, name, &entry, depth + 1));
        if (result < 0) {
            return result;
        }
    }
}

/* An entry without a time keeps the mode of a file that exists, and gets that of the umask. */
static long finish(long fd, const struct header *entry, long result) {
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, timespec_from(entry->modified)};
    if (result == 0 && entry->modified > 0) {
        result = policed_call(SYS_fchmod, fd, entry->mode & PERMISSIONS);
        result = result < 0 ? result : policed_call(SYS_utimensat, fd, NULL, times, 0);
    }
    return closing(fd, result);
}

/* A directory that exists keeps its own mode, since it may be somebody else's. */
static long unpack_directory(long parent, const char *name, const struct header *entry, int depth) {
    long made =
        depth < MAX_DEPTH ? policed_call(SYS_mkdirat, parent, name, S_IRWXU) : -ENAMETOOLONG;
    long fd = made < 0 && made != -EEXIST
                  ? made
                  : policed_call(SYS_openat, parent, name, O_RDONLY | O_DIRECTORY);
    if (fd < 0) {
        return fd;
    }
    long result = unpack_children(fd, depth);
    return made < 0 ? closing(fd, result) : finish(fd, entry, result);
}

/* A copy replaces a read-only file, as `cp -f` does. Git's objects are such files. */
static long open_for_unpacking(long parent, const char *name, const struct header *entry) {
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK;
    long fd = policed_call(SYS_openat, parent, name, flags, entry->mode & PERMISSIONS);
    if (fd == -EACCES && entry->modified > 0 && policed_call(SYS_unlinkat, parent, name, 0) == 0) {
        fd = policed_call(SYS_openat, parent, name, flags, entry->mode & PERMISSIONS);
    }
    return fd;
}

static long unpack(long parent, const char *name, const struct header *entry, int depth) {
    if (S_ISLNK(entry->mode)) {
        return unpack_link(parent, name);
    }
    if (S_ISDIR(entry->mode)) {
        return unpack_directory(parent, name, entry, depth);
    }
    long fd = open_for_unpacking(parent, name, entry);
    return fd < 0 ? fd : finish(fd, entry, unpack_bytes(fd));
}
// NOLINTEND(misc-no-recursion)

static long make_parents(const char *path) {
    char parent[PATH_MAX];
    struct stat status;
    for (size_t length = 1; length < sizeof parent && path[length - 1] && path[length]; length++) {
        memcpy(parent, path, length);
        parent[length] = '\0';
        if (path[length] == '/' && own_call(SYS_stat, parent, &status) == -ENOENT) {
            long made = policed_call(SYS_mkdirat, AT_FDCWD, parent, PERMISSIONS);
            if (made < 0 && made != -EEXIST) {
                return made;
            }
        }
    }
    return 0;
}

/* As cp does, it puts an entry that has a name inside a directory that is there. */
long archive_unpack(const char *path) {
    struct header entry;
    char name[NAME_MAX + 1];
    long result = receive_entry(&entry, name);
    result = result < 0 ? result : make_parents(path);
    if (result < 0) {
        return result;
    }
    long directory = name[0] ? own_call(SYS_open, path, O_PATH | O_DIRECTORY) : -ENOTDIR;
    if (directory < 0) {
        return unpack(AT_FDCWD, path, &entry, 0);
    }
    return naming(name, unpack(directory, name, &entry, 0));
}
