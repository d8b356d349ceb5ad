/*
 * Named pipes. The node in the file tree only gives a FIFO its identity. All its descriptions share
 * one endpoint and that endpoint's ring, which lasts until the last of them is closed.
 */
#pragma once

#include "files/transfer.h"

/*
 * Turns a description that holds the node into an open FIFO, and waits for the other side.
 * `inherited` is the path of one that is older than the sandbox, or else NULL. Its other side may
 * be a process of the host, which never comes, so the user is told of a long wait.
 */
long fifo_open(struct description *description, struct file_identity node, const char *inherited);

/* With the tables' lock: adds the description to its FIFO's readers and writers, or takes it away.
 */
void fifo_count(const struct description *description, int change);
