/*
 * Explains a missing file that the policy simply does not mount. Programs probe for dozens of
 * absent paths and think nothing of it, so one is reported only when the program names it on
 * standard error.
 */
#pragma once

#include "tree/walk.h"

static inline bool is_in_scaffold(const struct walk *walk) {
    return walk->mount->kind == TREE_SCAFFOLD && !walk->entry && walk->length > walk->mount_length;
}

/* Whether nothing is at the path, and fs need not hear of it. In an audit, fs reports each. */
static inline bool is_unmounted(const struct walk *walk) {
    return is_in_scaffold(walk) && !shared->tree.is_audited;
}

/* Each gives -ENOENT. The second is for an open. */
long unmounted_remember(const struct walk *walk);
long unmounted_refuse(const struct walk *walk, int flags);

bool unmounted_has_misses(void);

/* `text` is a copy of what the program has written to standard error, and is not empty. */
void unmounted_check_complaint(const char *text, size_t size);
