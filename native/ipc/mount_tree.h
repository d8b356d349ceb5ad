/*
 * What fs tells the guest about the sandbox's files through shared memory: the tree of mounts, and
 * which of its earlier answers still hold. Fs only writes here, and reads nothing back.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_TREE_ENTRIES = 65536,
    TREE_TEXT_SIZE = 4 * 1024 * 1024,
    NO_TREE_ENTRY =
        0, /* It also stands for the mount of a file that is in none, such as a memfd. */
    ROOT_TREE_ENTRY = 1,
    NAME_VERSION_COUNT = 8192,
};

enum tree_kind {
    TREE_PASSAGE,  /* no mount, but a directory on the way to one */
    TREE_SERVED,   /* Fs keeps its files. */
    TREE_SCAFFOLD, /* The same, and it holds nothing but other mounts. */
    TREE_HIDDEN,
    /* The rest are private: the guest keeps their files in its own memory. */
    TREE_TMPFS,
    TREE_OVERLAY, /* Fs serves the lower layer, read-only, at the same paths. */
    TREE_DEVICES,
};

/* How long the guest may rely on what fs says about a mount's files. */
enum consistency {
    CONSISTENCY_NONE,
    CONSISTENCY_STRICT, /* names alone, under tickets, while no event waits */
    CONSISTENCY_CACHED, /* names and attributes, under tickets or for a moment */
    CONSISTENCY_FIXED,  /* until the policy is revised */
};

struct tree_entry {
    uint16_t parent;
    uint16_t first_child;
    uint16_t sibling;
    uint16_t path_length; /* The root's path is empty. */
    uint32_t path;        /* where in the text */
    uint8_t name_length;
    uint8_t kind;
    uint8_t consistency;
    bool is_directory : 1;
    bool is_hosts : 1;       /* a mount of the type `host` */
    bool has_host_locks : 1; /* The host's kernel keeps its file locks. */
    bool has_short_cuts : 1; /* The guest may lock, truncate and date a file that it was handed. */
    bool keeps_changes : 1;  /* an overlay with an upper layer on the host: see CHANGES_BASE */
    bool saves_as_root : 1;  /* What is made there is shown as root's, whoever `user` is. */
    bool is_image : 1;
    bool has_patterns : 1; /* `hide` patterns can match in it */
    uint32_t plan_index;
    uint32_t device_minor; /* of a private mount */
    uint64_t size;         /* of a private mount, in bytes; 0 for the default */
};

/* An answer holds while the version in its slot is the same. Slot 0 is for no ticket. */
struct ticket {
    uint32_t slot;
    uint32_t version;
};

struct mount_tree {
    bool can_watch; /* fs_watch_names may be asked for */
    bool is_audited;
    _Atomic uint32_t is_catching_up; /* Fs has read events, and has yet to change the versions. */
    _Atomic uint32_t versions[NAME_VERSION_COUNT];
    struct tree_entry entries[MAX_TREE_ENTRIES];
    char text[TREE_TEXT_SIZE];
};
