/* The attributes of private files: the private layer's functions for those. */
#pragma once

#include "tree/private/nodes.h"
#include "tree/walk.h"

/* With the tables' lock. */
struct file_status node_status(struct node *node);

long private_status(const struct description *description, struct file_status *status);
long private_look(struct walk *walk, struct file_status *status);
long private_access(struct walk *walk, int mode, bool uses_real_identity);
long private_stat_filesystem(struct walk *walk, struct statfs *status);
long private_change(struct walk *walk, const struct change *change);
