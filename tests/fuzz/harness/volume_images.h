/*
 * The small images that the ext2 target starts from, which the host's mke2fs makes. They differ in
 * their features, and hold the same files. Every free block is full of the secret text.
 */
#pragma once

#include <stddef.h>

enum {
    IMAGE_COUNT = 4,
    IMAGE_SIZE = 768 * 1024,
    LANDMARKS_OF_VOLUME = 4, /* the superblock, the first group's descriptor and its two bitmaps */
    LANDMARKS_OF_FILE = 6,   /* its inode, its first four blocks, maps included, and its last */
    MARKED_FILES = 7,
    LANDMARK_COUNT = LANDMARKS_OF_VOLUME + MARKED_FILES * LANDMARKS_OF_FILE,
};

/* A structure in an image. Damage that is aimed at these does far more than a random byte. */
struct landmark {
    size_t offset;
    size_t size;
};

struct volume_image {
    char bytes[IMAGE_SIZE];
    struct landmark landmarks[LANDMARK_COUNT];
};

/* It needs the host's programs, and uses /scratch. */
void volume_image_make(size_t index, struct volume_image *image);
