/*
 * The host's side of a volume: its file or block device. All of this is for set-up, and fails the
 * sandbox on error. Of the image it reads only numbers at fixed places in the superblock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define DAMAGE_HINT "keep a copy, and then run `liteshield volume check --repair` on it"

struct image {
    const char *path;
    const char *origin;
    const char *pinned_path; /* if set, it is opened there and no link is followed */
    int fd;                  /* holds the lock */
    int direct_fd;           /* with O_DIRECT, or -1 if the host cannot do that */
    uint64_t size;
    uint32_t block_size;
};

/* Locks the image, and recovers it if it is writable and was left unclean. */
void image_open(struct image *image, bool writable);

enum check_flags {
    CHECK_REPAIRS = 1,
    CHECK_PRINTS = 2,
    CHECK_NEEDS_USER_NAMESPACE = 4,
};

/* Runs the host's e2fsck, confined. Returns whether the image is sound afterwards. */
bool image_check(const struct image *image, unsigned flags);

/* For `liteshield volume check`. Exits with 0 if the image is sound afterwards. */
_Noreturn void volumes_check_main(const char *path, bool repairs);
