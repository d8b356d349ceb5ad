/* Calls that add, remove and move names. */
#include "tree/paths.h"

#include <stdio.h>

long sys_mkdirat(int directory_fd, guest_ptr text, mode_t mode) {
    DECLARE_PATH(path);
    long result = path_take(&path, directory_fd, text, 0);
    return result < 0 ? result : path_make(&path, S_IFDIR | (mode & 07777), NULL);
}

long sys_mkdir(guest_ptr text, mode_t mode) {
    return sys_mkdirat(AT_FDCWD, text, mode);
}

long sys_mknodat(int directory_fd, guest_ptr text, mode_t mode) {
    DECLARE_PATH(path);
    mode = (mode & S_IFMT ? mode : mode | S_IFREG) & (S_IFMT | 07777);
    if (!S_ISREG(mode) && !S_ISFIFO(mode) && !S_ISSOCK(mode)) {
        return S_ISCHR(mode) || S_ISBLK(mode) || S_ISDIR(mode) ? -EPERM : -EINVAL;
    }
    long result = path_take(&path, directory_fd, text, 0);
    return result < 0 ? result : path_make(&path, mode, NULL);
}

long sys_mknod(guest_ptr text, mode_t mode) {
    return sys_mknodat(AT_FDCWD, text, mode);
}

long sys_unlinkat(int directory_fd, guest_ptr text, int flags) {
    DECLARE_PATH(path);
    long result = flags & ~AT_REMOVEDIR ? -EINVAL : path_take(&path, directory_fd, text, 0);
    return result < 0 ? result : path_remove(&path, flags & AT_REMOVEDIR);
}

long sys_unlink(guest_ptr text) {
    return sys_unlinkat(AT_FDCWD, text, 0);
}

long sys_rmdir(guest_ptr text) {
    return sys_unlinkat(AT_FDCWD, text, AT_REMOVEDIR);
}

long sys_renameat2(int old_fd, guest_ptr old_text, int new_fd, guest_ptr new_text, unsigned flags) {
    if (flags > (RENAME_NOREPLACE | RENAME_EXCHANGE) - 1) { /* They exclude each other. */
        return -EINVAL;
    }
    DECLARE_PATH(from);
    DECLARE_PATH(to);
    long result = path_take(&from, old_fd, old_text, 0);
    result = result < 0 ? result : path_take(&to, new_fd, new_text, 0);
    return result < 0 ? result : path_rename(&from, &to, flags);
}

long sys_renameat(int old_fd, guest_ptr old_text, int new_fd, guest_ptr new_text) {
    return sys_renameat2(old_fd, old_text, new_fd, new_text, 0);
}

long sys_rename(guest_ptr old_text, guest_ptr new_text) {
    return sys_renameat2(AT_FDCWD, old_text, AT_FDCWD, new_text, 0);
}

long sys_linkat(int old_fd, guest_ptr old_text, int new_fd, guest_ptr new_text, int flags) {
    if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)) {
        return -EINVAL;
    }
    DECLARE_PATH(existing);
    DECLARE_PATH(path);
    long result = path_take(&existing, old_fd, old_text, flags);
    result = result < 0 ? result : path_take(&path, new_fd, new_text, 0);
    return result < 0
               ? result
               : path_link(&existing, flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW, &path);
}

long sys_link(guest_ptr old_text, guest_ptr new_text) {
    return sys_linkat(AT_FDCWD, old_text, AT_FDCWD, new_text, 0);
}

long sys_symlinkat(guest_ptr target_text, int directory_fd, guest_ptr text) {
    DECLARE_PATH(target);
    DECLARE_PATH(path);
    long result = path_take(&target, AT_FDCWD, target_text, 0);
    result = result < 0 ? result : path_take(&path, directory_fd, text, 0);
    return result < 0 ? result : path_make(&path, S_IFLNK | 0777, &target);
}

long sys_symlink(guest_ptr target_text, guest_ptr text) {
    return sys_symlinkat(target_text, AT_FDCWD, text);
}
