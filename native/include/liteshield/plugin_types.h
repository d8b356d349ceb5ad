/* The values that a plugin and LiteShield exchange. Include plugin.h, not this. */
#pragma once

#include <stdint.h>

#define LITESHIELD_PLUGIN_VERSION 1

/* Any number but 0 that names one file until it is discarded. Programs see it as the inode's. */
typedef uint64_t liteshield_node;

#define LITESHIELD_ROOT ((liteshield_node)1)
#define LITESHIELD_NAME_SIZE 256

struct liteshield_time {
    int64_t seconds;
    int64_t nanos;
};

struct liteshield_status {
    uint32_t mode;  /* as st_mode: a file, a directory, a symbolic link, a FIFO or a socket */
    uint32_t links; /* 0 once it has lost its last name */
    uint32_t uid;
    uint32_t gid;
    uint64_t size;
    uint64_t blocks; /* of 512 bytes */
    struct liteshield_time accessed;
    struct liteshield_time modified;
    struct liteshield_time changed;
};

struct liteshield_entry {
    liteshield_node node;
    uint64_t next; /* the position after it: greater than the one asked for, and below 2^62 */
    uint32_t mode; /* only the type counts, and it may be left 0 */
    char name[LITESHIELD_NAME_SIZE];
};

struct liteshield_space {
    uint64_t bytes;
    uint64_t free_bytes;
    uint64_t nodes;
    uint64_t free_nodes;
};

/* The fields of a status that `change` is to set. */
enum liteshield_field {
    LITESHIELD_MODE = 1,
    LITESHIELD_OWNER = 2, /* both uid and gid */
    LITESHIELD_SIZE = 4,
    LITESHIELD_ACCESSED = 8,
    LITESHIELD_MODIFIED = 16,
};
