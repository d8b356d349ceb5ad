/*
 * Reads the small files of an overlay's lower layer before they are opened, many with one request,
 * for programs that go through whole directories.
 *
 * The copies lie in a ring that all processes share, where newer ones overwrite them. A file that
 * was opened with a copy is opened in the lower layer only if it needs that after all.
 *
 * These need no lock.
 */
#pragma once

#include "files/transfer.h"
#include "tree/private/nodes.h"

/* For a new description of a file that is in the lower layer. Returns whether it has a copy. */
bool read_ahead_open(struct description *description);

/* Returns false, with the transfer as it was, if the description has no copy any more. */
bool read_ahead_read(const struct description *description, struct transfer *transfer,
                     uint64_t offset, long *result);

static inline bool read_ahead_was_used(const struct description *description) {
    return open_file_of(description)->copy.end != 0;
}
