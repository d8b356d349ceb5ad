/* Copies files of the lower layer to the upper layer on the host, before they change: see mirror.h.
 */
#pragma once

#include "tree/private/transaction.h"

/* For an attempt. Each gives 0 once that is so. The second includes everything beneath a directory.
 */
long saving_need(const struct node *node);
long saving_need_all(struct node *node);

/*
 * Saves the first `size` bytes of a regular file, whose parent is saved. It needs the file's own
 * lock, and not the tables'.
 */
long saving_save_file(struct node *node, uint64_t size);
