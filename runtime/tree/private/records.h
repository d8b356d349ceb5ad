/*
 * Private files: those of a tmpfs, an overlay, a writable image and /dev, and memfds. They live in
 * the guest's shared memory, and using them crosses to no service.
 *
 * An overlay is a tmpfs that fills itself from its lower layer as it is looked at. So it has no
 * whiteouts and no merged listings, and renaming a directory is no more than it is on a tmpfs.
 *
 * Names and attributes change under the tables' lock, through the journal. A file's bytes and size
 * change under its own lock, which is never taken with the other held.
 */
#pragma once

#include "ipc/shared.h"
#include "lock.h"

#include <linux/limits.h>

enum storage {
    STORAGE_BLOCK, /* in `data` */
    STORAGE_LOWER, /* still in the lower layer, at `origin` */
    STORAGE_MEMFD, /* in the memfd that `holder` has open, since it is large, sparse or mapped */
    STORAGE_UPPER, /* in the upper layer on the host: see mirror.h */
};

/* A piece of the heap. It holds 2 to the power of `order` bytes. */
struct block {
    uint32_t place; /* 0 for none */
    uint32_t order;
};

/* A small file of a lower layer, as it was read ahead: see read_ahead.h. */
struct lower_copy {
    uint64_t end;  /* how many bytes the ring had taken with this copy's, or 0 for none */
    uint32_t made; /* when */
    uint16_t size;
    bool was_opened;
};

struct read_ahead_ring {
    struct block block;
    _Atomic uint64_t end;
    uint32_t credit;
};

struct node {
    uint32_t next_free;
    uint32_t serial; /* 0 if it is free, and otherwise not that of any earlier node here */
    struct file_status status;
    uint64_t charged; /* bytes of its mount's size */
    uint32_t first_name;
    uint32_t opens;
    uint32_t writers;
    struct lock data_lock;
    struct block data;       /* a file's bytes, a link's target or a directory's tables */
    struct block origin;     /* its path in the lower layer, with a NUL */
    struct block attributes; /* see extended_attributes.c */
    uint32_t attributes_size;
    uint16_t mount;
    uint16_t holder;
    union {
        struct {                /* of a file */
            struct block spare; /* while it is being filled to take the place of `data` */
            struct lower_copy copy;
            int64_t storage_modified; /* of a mapped one, at the last look */
        };
        uint32_t device; /* of a node of /dev */
        struct {         /* of a directory: see directories.c */
            uint32_t entry_count;
            uint32_t slot_extent;
            uint32_t first_free_slot;
            uint32_t index_load;
            uint32_t lower_requests;
            uint32_t saved_slots; /* Everything in and beneath these is saved. */
        };
    };
    uint8_t storage;
    uint8_t lower_opens;
    bool lacks_status; /* These three are still to be fetched from the lower layer. */
    bool lacks_names;
    bool lacks_attributes;
    bool is_changed;  /* It counts among its overlay's changes. */
    bool lacks_times; /* It has changed in the upper layer on the host, whose times count. */
    bool is_saved;    /* It is in the upper layer on the host. */
    bool is_resizing; /* outside its block. If the process is killed, only fs knows the size. */
    bool has_marks;   /* Its file there may have some: see marks.h. */
    bool is_sparse;   /* `charged` may be more than it takes. */
    bool is_watched;
    bool is_mapped;     /* It has been, for writing, so those times may change at any moment. */
    bool is_unlinkable; /* It was made without a name, and is never to get one. */
};

/* A name. A node that has lost its last one keeps it, to say what has been deleted. */
struct entry {
    uint32_t node;
    uint32_t next_name; /* of the same node */
    uint32_t directory;
    uint32_t directory_serial;
    uint32_t slot; /* in the directory, which is its place in a listing */
    uint32_t hash;
    bool is_deleted;
    bool covers_lower; /* The lower layer may have this name too. */
    uint8_t length;
    char name[];
};

/* Names a node while the lock is not held. */
struct node_reference {
    uint32_t id;
    uint32_t serial;
};

/* What a change has to wait for, outside the lock: see transaction.h. */
struct need {
    long (*meet)(const struct need *need);
    struct node_reference node;
    const char *name;
    size_t length;
};

enum {
    SMALLEST_ORDER = 5,
    PAGE_ORDER = 12,
    ORDER_COUNT = 35,
    JOURNAL_SIZE = 128,
    MAX_PRIVATE_LOCKS = 65536,
};

struct undo_journal {
    uint32_t count;
    struct journal_record {
        uint64_t offset : 56; /* in shared memory */
        uint64_t size : 8;
        uint64_t old_value;
    } records[JOURNAL_SIZE];
};

struct heap {
    uint64_t extent;
    uint64_t resident_free_size;
    struct block given_later[4];
    uint32_t given_later_count;
    uint32_t unused[PAGE_ORDER]; /* where the rest of the page begins that each order is cut from */
    uint32_t free_resident[ORDER_COUNT];
    uint32_t free_released[ORDER_COUNT];
};

struct private_mount {
    uint32_t root;
    uint32_t node_count;
    _Atomic uint64_t charged;
    uint32_t lower_device;
    uint32_t
        change_count; /* of an overlay: its new and changed files, and the names that have gone */
};

/* See mirror.h. */
struct mirror_step {
    enum {
        STEP_MAKE,
        STEP_REMOVE,
        STEP_RENAME,
        STEP_LINK,
        STEP_MODE,
        STEP_TIMES
    } kind;
    bool is_pending;
    bool leaves_whiteout;
    bool met_whiteout;
    bool replaces_directory;
    uint32_t flags;
    uint32_t node;
    uint32_t source_handle;
    uint64_t source_inode;
    char path[PATH_MAX];
    char source[PATH_MAX];
};

/* See files/own_locks.h. */
struct own_lock {
    struct file_identity file;
    int64_t start;
    int64_t end; /* its last byte */
    uint32_t owner;
    uint8_t kind;
    bool is_exclusive;
};

struct private_files {
    uint32_t last_serial;
    uint32_t first_free_node;
    uint32_t orphan; /* a node that the last change has left without names and opens */
    uint32_t memfd_count;
    uint32_t last_cookie;
    uint32_t lock_extent;
    bool has_watches;
    bool is_setting_up;
    struct heap heap;
    struct read_ahead_ring read_ahead;
    struct undo_journal journal;
    struct private_mount mounts[MAX_TREE_ENTRIES];
    struct mirror_step step;
    struct own_lock locks[MAX_PRIVATE_LOCKS];
    uint32_t next_free_pages[PRIVATE_FILES_SIZE >> PAGE_ORDER];
};
