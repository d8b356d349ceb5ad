/* The files of private mounts, apart from their names and their bytes. Most of this needs the lock.
 */
#pragma once

#include "tree/mounts.h"
#include "tree/private/heap.h"

static inline struct node *node_at(uint32_t id) {
    return id ? heap_at(id) : NULL;
}

static inline uint32_t node_id(const struct node *node) {
    return heap_place(node);
}

static inline struct entry *entry_at(uint32_t id) {
    return id ? heap_at(id) : NULL;
}

/* A node's memory never holds anything but a node, so the serial can be read at any time. */
static inline struct node_reference node_reference_to(uint32_t id) {
    return (struct node_reference){id, id ? node_at(id)->serial : 0};
}

/* NULL if it has gone. */
static inline struct node *node_referred_to(struct node_reference reference) {
    struct node *node = node_at(reference.id);
    return node && node->serial == reference.serial ? node : NULL;
}

static inline struct node *parent_of(const struct entry *entry) {
    return node_referred_to((struct node_reference){entry->directory, entry->directory_serial});
}

static inline const struct tree_entry *node_mount(const struct node *node) {
    return tree_at(node->mount);
}

static inline struct private_mount *mount_state(const struct tree_entry *mount) {
    return &private_files()->mounts[tree_index(mount)];
}

static inline bool is_root_node(const struct node *node) {
    return mount_state(node_mount(node))->root == node_id(node);
}

static inline bool node_has_name(const struct node *node) {
    return node->first_name ? !entry_at(node->first_name)->is_deleted : is_root_node(node);
}

static inline bool is_directory(const struct node *node) {
    return S_ISDIR(node->status.mode);
}

struct file_time time_now(void);

/* A node with no name, which is the caller's unless its parent says otherwise. NULL if there is no
 * room. */
struct node *node_create(const struct tree_entry *mount, mode_t mode, const struct node *parent);

/* Has the node freed after this change, if it then has no name and is not open. */
void node_consider_freeing(struct node *node);

/* Between changes. */
void nodes_free_orphan(void);

/* Before a change to its attributes or bytes. */
void node_note_change(struct node *node);

/* Keeps the count by which the launcher says that an overlay's changes were discarded. */
void node_count_as_changed(struct node *node);
void mount_count_changes(const struct tree_entry *mount, int added);

uint64_t mount_size_limit(const struct tree_entry *mount);
uint64_t mount_node_limit(void);

/* Its path from the real root, by `name` if it still has that. Returns the length. */
long node_path(const struct node *node, uint32_t name, char path[PATH_MAX]);

/* The entry `name` if the node still has it, or else another of its own, or NULL. */
struct entry *node_name(const struct node *node, uint32_t name);

/* Its place in the tree of mounts, or NULL if no mount lies at or beneath it. */
const struct tree_entry *node_in_tree(const struct node *directory);

/* Keeps a directory's count of links as `node` enters or leaves it. */
void node_count_subdirectory(struct node *directory, const struct node *node, int change);
