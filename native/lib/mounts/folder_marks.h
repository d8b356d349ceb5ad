/*
 * Sandboxes find each other through marks on the host's folders. A mark is a read lock on one byte
 * of a directory, and the byte's offset says what it means. Such a lock belongs to the inode, so it
 * holds for every path to the folder, every user and every namespace. It leaves no file, and it
 * ends with the process that holds it. It is in no program's way: flock is a separate kind of lock,
 * and nobody can take a write lock on a directory.
 */
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>

/* The top bits of an offset hold the kind. */
enum mark_kind {
    MARK_WRITES = 8,
    MARK_WRITES_BELOW,
    MARK_EXCLUSIVE,
    MARK_EXCLUSIVE_BELOW,
    MARK_NAME,
    MARK_PID_FILE,
};

enum {
    MARK_KIND_SHIFT = 58
};

static inline int mark_set(int fd, uint64_t offset) {
    struct flock mark = {.l_type = F_RDLCK, .l_start = (off_t)offset, .l_len = 1};
    return fcntl(fd, F_OFD_SETLK, &mark);
}

/* Finds a mark that `fd` does not hold among `count` bytes from `first`, and gives its distance. */
static inline bool mark_find(int fd, uint64_t first, uint64_t count, uint64_t *distance) {
    struct flock probe = {.l_type = F_WRLCK, .l_start = (off_t)first, .l_len = (off_t)count};
    if (count == 0 || fcntl(fd, F_OFD_GETLK, &probe) < 0 || probe.l_type == F_UNLCK ||
        probe.l_len != 1) {
        return false;
    }
    *distance = (uint64_t)probe.l_start - first;
    return true;
}
