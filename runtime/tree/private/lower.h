/*
 * Fills an overlay from its lower layer, which fs serves read-only. Each thing is fetched once,
 * when it is first needed, and what the host does to the source after that is not seen.
 *
 * The `need` functions are for an attempt. Each gives 0 if the node has what it names.
 */
#pragma once

#include "tree/private/transaction.h"

enum {
    OPENS_BEFORE_KEEPING = 8
};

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

/* Files of one directory that one request is about. */
struct lower_batch {
    uint32_t count;
    struct node_reference nodes[MAX_LOOKED_AHEAD];
};

/* With the lock. Takes `first`, which suits, and such of its neighbours as do, or else nothing. */
void lower_prepare_batch(const struct node *first, bool (*suits)(const struct node *node),
                         uint32_t most, struct lower_batch *batch);
/* Without the lock. ipc/protocol.h describes the reply. */
long lower_send_batch(const struct lower_batch *batch, bool wants_bytes);
const struct file_status *lower_batch_statuses(void);

/* Opens the file for reading, without the lock. The caller releases `*opened`. */
long lower_open(struct node *node, int flags, struct description **opened);
