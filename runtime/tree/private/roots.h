/* A private mount gets its first files when it is first used, so that an unused one costs nothing.
 */
#pragma once

#include "tree/private/nodes.h"

/* With the lock held, before any change that is to be undone. NULL if there is no room. */
struct node *root_of(const struct tree_entry *mount);

/* Adds a file that the sandbox starts with, and commits that. */
struct node *root_add(struct node *directory, const char *name, size_t length, mode_t mode);
