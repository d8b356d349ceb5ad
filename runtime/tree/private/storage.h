/*
 * Where a private file's bytes are, and moving them from one kind of storage to another.
 *
 * A small file has a block of the heap. Any other is a file that fs holds, and an open private file
 * reaches it through a description of its own, its `contents`, which no descriptor names.
 *
 * Unless it says otherwise, a function needs the file's own lock and not the tables'.
 */
#pragma once

#include "files/descriptions.h"
#include "tree/private/nodes.h"

enum {
    LARGEST_BLOCK_FILE = 2 * 1024 * 1024,
    LARGEST_HOLE_IN_BLOCK = 64 * 1024,
};

/* Takes or frees as much of the mount's size as makes the file's share `size`, in whole pages. */
long storage_charge(struct node *node, uint64_t size);

/* Before and after up to `size` bytes of a lower file are copied to the upper layer on the host. */
bool storage_has_room_for_copy(const struct node *node, uint64_t size);
void storage_note_copy(struct node *node);

/* Makes the share of a sparse file what it really takes. Either lock will do. */
void storage_measure(struct node *node);

/* The size of a file that `is_resizing`. Either lock will do. */
/*
 * Only the kernel sees a store through a mapping, and dates the storage. The second gives that date
 * to the node. `through` is an open file of the node, or NULL. The first needs the node's own lock.
 */
void storage_watch_stores(struct node *node, const struct description *through);
void storage_note_stores(struct node *node, const struct description *through);

uint64_t storage_true_size(const struct node *node);

/* Gives a file in a block room for `size` bytes there, or else moves it to a memfd. */
long storage_make_room(struct node *node, uint64_t size, bool is_sparse);

/* After a file in a block has become smaller. */
void storage_shrink(struct node *node);

/* Gives -EMFILE, unless it `must`, once private files have their share of fs's descriptors. */
long storage_move_to_memfd(struct node *node, bool must);

/* With the tables' lock: makes the open memfd the node's storage. */
void storage_adopt_memfd(struct node *node, struct description *memfd);

/* Leaves the lower layer, with the first `size` bytes. */
long storage_copy_up(struct node *node, uint64_t size);

/* Copies up to `*size` bytes, with their holes, and stores how many there were. */
long storage_copy_lower(struct node *node, const struct description *to, uint64_t *size);

/* These need neither lock. */

/* What serves a file that is not in a block, opened if need be. It lasts as long as `description`.
 */
long storage_contents(struct description *description, struct description **contents);
/* Opens it ahead of that, for a file in the upper layer, with other flags than the description's.
 */
long storage_open_upper(struct description *description, uint32_t flags);
void storage_attach(struct description *description, struct description *contents, bool is_lower);

/* A held description that keeps the node from being freed, or NULL. */
struct description *storage_pin(struct node_reference reference);
