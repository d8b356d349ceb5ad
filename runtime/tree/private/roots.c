#include "tree/private/roots.h"

#include "tree/private/devices.h"
#include "tree/private/directories.h"
#include "tree/private/transaction.h"

static struct node *create(const struct tree_entry *mount, mode_t mode) {
    struct node *node = node_create(mount, mode, NULL);
    if (node) {
        bool is_roots = mount->kind == TREE_DEVICES;
        node->status.uid = is_roots ? 0 : shared->boot.uid;
        node->status.gid = is_roots ? 0 : shared->boot.gid;
    }
    return node;
}

struct node *root_add(struct node *directory, const char *name, size_t length, mode_t mode) {
    struct node *node = create(node_mount(directory), mode);
    if (!node || !directory_add(directory, name, length, node)) {
        transaction_finish(-ENOSPC);
        return NULL;
    }
    if (S_ISDIR(mode)) {
        JOURNAL_SET(directory->status.links, directory->status.links + 1);
    } else {
        node->status.links = 1;
    }
    transaction_finish(0);
    return node;
}

/* A walk never reaches the entry of a mount point. It is there to be listed. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the policy's longest path
static void add_mount_points(struct node *directory, const struct tree_entry *entry) {
    for (uint32_t index = entry->first_child; index; index = tree_at(index)->sibling) {
        const struct tree_entry *child = tree_at(index);
        if (child->kind == TREE_HIDDEN ||
            directory_find(directory, tree_name(child), child->name_length)) {
            continue;
        }
        bool is_passage = child->kind == TREE_PASSAGE;
        mode_t mode = is_passage || child->is_directory ? S_IFDIR | 0755 : S_IFREG | 0644;
        struct node *node = root_add(directory, tree_name(child), child->name_length, mode);
        if (node && is_passage) {
            add_mount_points(node, child);
        }
    }
}

/* Fs lists the mount points of the lower layer among its names. */
static bool stand_for_lower_root(struct node *root, const struct tree_entry *mount) {
    root->origin = heap_take_text(tree_path(mount), mount->path_length);
    root->lacks_status = root->lacks_names = root->lacks_attributes = true;
    root->is_saved = mount->keeps_changes;
    return root->origin.place != 0;
}

/* Only the last step makes it the mount's, so one that was left half made is never seen. */
struct node *root_of(const struct tree_entry *mount) {
    struct private_mount *state = mount_state(mount);
    if (state->root) {
        return node_at(state->root);
    }
    struct node *root = create(mount, S_IFDIR | (mount->kind == TREE_DEVICES ? 0755 : 01777));
    if (!root || (mount->kind == TREE_OVERLAY && !stand_for_lower_root(root, mount))) {
        return NULL;
    }
    journal_commit();
    if (mount->kind == TREE_DEVICES) {
        devices_add(root);
    }
    if (mount->kind != TREE_OVERLAY) {
        add_mount_points(root, mount);
    }
    state->root = node_id(root);
    return root;
}
