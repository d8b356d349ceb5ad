/* /dev. No host device is involved: the runtime serves the reads and writes of those that it lists.
 */
#pragma once

#include "tree/private/nodes.h"

/* These need the lock, like root_add. */
void devices_add(struct node *root);

/* If the directory is /dev/pts, gives it a name for each terminal that exists, and no other. */
long devices_refresh(struct node *directory);

static inline bool is_terminal_node(const struct node *node) {
    return node_mount(node)->kind == TREE_DEVICES &&
           node->status.special_major == TERMINAL_SLAVE_MAJOR;
}
