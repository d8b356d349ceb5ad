/*
 * Fills an overlay from its lower layer, which fs serves read-only. Each thing is fetched once,
 * when it is first needed, and what the host does to the source after that is not seen.
 *
 * The `need` functions are for an attempt. Each gives 0 if the node has what it names.
 */
#pragma once

#include "tree/private/transaction.h"

long lower_need_status(const struct node *node);
long lower_need_target(const struct node *link);
long lower_need_names(struct node *directory);
/* For a name that the directory lacks. It gives 0 if the lower layer has none either. */
long lower_need_name(struct node *directory, const char *name, size_t length);

static inline const char *origin_of(const struct node *node) {
    return heap_at(node->origin.place);
}

/* Puts the node's path in the lower layer in the request buffer, and returns its length. */
size_t lower_put_origin(const struct node *node);

/* Opens the file for reading, without the lock. The caller releases `*opened`. */
long lower_open(struct node *node, int flags, struct description **opened);
