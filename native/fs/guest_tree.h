/* The guest's copy of the mount tree, in which it resolves paths. Fs never relies on that. */
#pragma once

#include "fs/tree.h"

/* For set-up. Fails the sandbox if the tree is too large. */
void guest_tree_publish(struct node *root);
