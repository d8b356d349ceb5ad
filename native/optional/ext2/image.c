#include "optional/ext2/image.h"

#include "lib/confine/descriptors.h"
#include "lib/confine/fail.h"
#include "lib/mounts/resolve.h"

#include <dirent.h>
#include <ext2fs/ext2fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LARGEST_BLOCK_SHIFT = 2, /* from 1 KiB */
    /* A sandbox that has just been killed takes a moment to let go. */
    LOCK_ATTEMPTS = 100,
    LOCK_PAUSE_MICROS = 20 * 1000,
    READABLE_FEATURES = EXT2_FEATURE_INCOMPAT_FILETYPE | EXT2_FEATURE_INCOMPAT_META_BG |
                        EXT3_FEATURE_INCOMPAT_EXTENTS | EXT4_FEATURE_INCOMPAT_64BIT |
                        EXT4_FEATURE_INCOMPAT_FLEX_BG | EXT4_FEATURE_INCOMPAT_CSUM_SEED,
    WRITABLE_FEATURES = EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER | EXT2_FEATURE_RO_COMPAT_LARGE_FILE |
                        EXT4_FEATURE_RO_COMPAT_HUGE_FILE | EXT4_FEATURE_RO_COMPAT_GDT_CSUM |
                        EXT4_FEATURE_RO_COMPAT_DIR_NLINK | EXT4_FEATURE_RO_COMPAT_EXTRA_ISIZE |
                        EXT4_FEATURE_RO_COMPAT_METADATA_CSUM,
};

static _Noreturn void refuse(const struct image *image, const char *cause, const char *hint) {
    fail(hint, "cannot use the volume %s: %s (%s)", image->path, cause, image->origin);
}

/* A block device that the host has mounted, or that another sandbox writes, refuses O_EXCL. */
static int claim_device(const struct image *image) {
    struct stat status;
    must(fstat(image->fd, &status), "look at a volume");
    int claim = S_ISBLK(status.st_mode) ? open(image->path, O_RDONLY | O_EXCL) : -1;
    if (S_ISBLK(status.st_mode) && claim < 0) {
        refuse(image, errno == EBUSY ? "it is in use" : strerror(errno), "unmount it on the host");
    }
    return claim;
}

static bool backs_loop_device(const struct stat *image, const char *device) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "/sys/block/%s/loop/backing_file", device);
    AUTO_CLOSE int fd = open(path, O_RDONLY);
    ssize_t size = fd < 0 ? 0 : read(fd, path, sizeof path);
    if (size <= 0) {
        return false;
    }
    path[size - 1] = '\0'; /* It ends with a newline. */
    struct stat backing;
    return stat(path, &backing) == 0 && backing.st_dev == image->st_dev &&
           backing.st_ino == image->st_ino;
}

/* The kernel takes no lock on an image that it has mounted, which then looks merely unclean. */
static void require_no_loop_device(const struct image *image, const struct stat *status) {
    DIR *devices = opendir("/sys/block");
    if (!devices) {
        return;
    }
    for (const struct dirent *device; (device = readdir(devices));) {
        if (strncmp(device->d_name, "loop", 4) == 0 && backs_loop_device(status, device->d_name)) {
            char cause[NAME_MAX + 32];
            (void)snprintf(cause, sizeof cause, "it is in use, as /dev/%s", device->d_name);
            refuse(image, cause, "unmount it on the host, or detach it with `losetup -d`");
        }
    }
    closedir(devices);
}

static void open_and_lock(struct image *image, bool writable) {
    const int flags = (writable ? O_RDWR : O_RDONLY) | O_NONBLOCK | O_NOCTTY;
    const char *pinned = image->pinned_path;
    int fd = pinned ? open_without_links(pinned, flags) : open(image->path, flags);
    if (pinned && fd < 0 && errno == ELOOP) {
        refuse(image, "a link has taken its place", "remove it: a workload may have made it");
    }
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        refuse(image, strerror(errno),
               errno == ENOENT ? "make it with `liteshield volume create IMAGE --size 1G`" : NULL);
    }
    if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode)) {
        refuse(image, "it is neither a regular file nor a block device", NULL);
    }
    image->fd = (int)must(fcntl(fd, F_DUPFD, STDERR_FILENO + 1), "open a volume");
    close(fd);
    for (int attempt = 1; flock(image->fd, (writable ? LOCK_EX : LOCK_SH) | LOCK_NB) < 0;
         attempt++) {
        if (errno != EWOULDBLOCK || attempt == LOCK_ATTEMPTS) {
            refuse(image, errno == EWOULDBLOCK ? "it is in use, and locked" : strerror(errno),
                   "a volume has one writer, or any number of readers: stop the other sandbox");
        }
        usleep(LOCK_PAUSE_MICROS);
    }
    if (writable) {
        require_no_loop_device(image, &status);
        close(claim_device(image)); /* e2fsck makes a claim of its own. */
    }
    image->size = (uint64_t)must(lseek(image->fd, 0, SEEK_END), "measure a volume");
}

static bool read_superblock(const struct image *image, struct ext2_super_block *super) {
    return pread(image->fd, super, sizeof *super, SUPERBLOCK_OFFSET) == sizeof *super &&
           super->s_magic == EXT2_SUPER_MAGIC;
}

static void require_superblock(struct image *image, struct ext2_super_block *super) {
    if (!read_superblock(image, super)) {
        refuse(image, "it is not an ext2 image, or its superblock is corrupt",
               "`liteshield volume create` makes one, and `volume check --repair` mends one");
    }
    if (super->s_log_block_size > LARGEST_BLOCK_SHIFT ||
        (ext2fs_has_feature_64bit(super) && super->s_blocks_count_hi)) {
        refuse(image, "it is corrupt, or its blocks are over 4 KiB or over 2^32 in number", NULL);
    }
    image->block_size = EXT2_MIN_BLOCK_SIZE << super->s_log_block_size;
    if (super->s_blocks_count > image->size / image->block_size ||
        super->s_inodes_count > image->size / EXT2_GOOD_OLD_INODE_SIZE) {
        refuse(image, "it is corrupt or cut short: its superblock describes a larger image", NULL);
    }
    if (super->s_state & EXT2_ERROR_FS) {
        refuse(image, "it is marked as corrupt", DAMAGE_HINT);
    }
}

static bool is_unclean(struct ext2_super_block *super) {
    return !(super->s_state & EXT2_VALID_FS) || super->s_last_orphan ||
           ext2fs_has_feature_journal_needs_recovery(super) ||
           ext2fs_has_feature_orphan_present(super);
}

static void require_features(const struct image *image, struct ext2_super_block *super,
                             bool writable) {
    if (ext2fs_has_feature_journal_needs_recovery(super)) {
        refuse(image, "its journal has to be replayed", "run `liteshield volume check` on it");
    }
    if (super->s_feature_incompat & ~READABLE_FEATURES || ext2fs_has_feature_bigalloc(super)) {
        refuse(image, "it has a feature that is not supported, such as inline_data or bigalloc",
               "make the image with `liteshield volume create`, or with mke2fs's defaults");
    }
    if (writable && super->s_feature_ro_compat & ~WRITABLE_FEATURES) {
        refuse(image, "it has a feature that can only be read, such as quota", "set mode: ro");
    }
}

static void announce_unclean(const struct image *image, const char *consequence) {
    char text[PATH_MAX + 128];
    (void)snprintf(text, sizeof text, "the volume %s was left unclean, %s", image->path,
                   consequence);
    print_message("note", text, NULL);
}

static int open_direct(const struct image *image, bool writable) {
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", image->fd);
    return open(path, (writable ? O_RDWR : O_RDONLY) | O_DIRECT);
}

void image_open(struct image *image, bool writable) {
    struct ext2_super_block super;
    open_and_lock(image, writable);
    require_superblock(image, &super);
    if (is_unclean(&super) && writable) {
        announce_unclean(image, "so it is checked");
        if (!image_check(image, CHECK_REPAIRS)) {
            refuse(image, "it is corrupt, and e2fsck could not repair it", DAMAGE_HINT);
        }
        require_superblock(image, &super);
    } else if (is_unclean(&super)) {
        announce_unclean(image, "and a read-only mount shows it as it is");
    }
    require_features(image, &super, writable);
    if (writable) {
        claim_device(image); /* for as long as the service lives */
    }
    image->direct_fd = open_direct(image, writable);
}

void volumes_check_main(const char *path, bool repairs) {
    unsigned flags = CHECK_PRINTS | CHECK_NEEDS_USER_NAMESPACE;
    struct image image = {.path = path, .origin = "volume check"};
    struct ext2_super_block super;
    open_and_lock(&image, false);
    bool recovers =
        read_superblock(&image, &super) && is_unclean(&super) && !(super.s_state & EXT2_ERROR_FS);
    if (repairs || recovers) {
        flags |= CHECK_REPAIRS;
        close(image.fd);
        open_and_lock(&image, true);
    }
    if (recovers) {
        announce_unclean(&image, "so it is recovered");
    }
    _exit(image_check(&image, flags) ? 0 : 1);
}
