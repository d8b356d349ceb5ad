/* The tree of mounts, which fs has written to shared memory before it answers its first request. */
#pragma once

#include "tables.h"
#include "text.h"

static inline const struct tree_entry *tree_at(uint32_t index) {
    return &shared->tree.entries[index % MAX_TREE_ENTRIES];
}

static inline uint16_t tree_index(const struct tree_entry *entry) {
    return entry ? (uint16_t)(entry - shared->tree.entries) : NO_TREE_ENTRY;
}

static inline const char *tree_path(const struct tree_entry *entry) {
    return shared->tree.text + entry->path;
}

static inline const char *tree_name(const struct tree_entry *entry) {
    return tree_path(entry) + entry->path_length - entry->name_length;
}

static inline const struct tree_entry *tree_child(const struct tree_entry *entry, const char *name,
                                                  size_t length) {
    for (uint32_t index = entry->first_child; index; index = tree_at(index)->sibling) {
        const struct tree_entry *child = tree_at(index);
        if (child->name_length == length && memcmp(tree_name(child), name, length) == 0) {
            return child;
        }
    }
    return NULL;
}

static inline bool is_private_mount(const struct tree_entry *mount) {
    return mount->kind >= TREE_TMPFS;
}

static inline const struct tree_entry *mount_of(const struct description *description) {
    return tree_at(description->mount);
}
