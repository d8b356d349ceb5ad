/* The bytes of an open private file, as regular.h has them for the host's. None of this needs a
 * lock. */
#pragma once

#include "files/transfer.h"

long contents_read(struct description *description, struct transfer *transfer, int64_t offset);

/* Under O_APPEND it writes at the end, and stores where that was. */
long contents_write(struct description *description, struct transfer *transfer, int64_t *offset);

long contents_truncate(struct description *description, uint64_t size);
long contents_allocate(struct description *description, int mode, uint64_t offset, uint64_t size);
long contents_seek_data(struct description *description, int64_t offset, int whence);
long contents_seal(struct description *description, bool adds, int seals);

/* It is for a directory too. */
long contents_sync(struct description *description, bool whole_mount);

/* What is to be mapped in the file's place, or NULL if a copy up to `copy_end` will do. */
#define NO_COPY UINT64_MAX
long contents_for_mapping(struct description *description, bool is_shared, uint64_t copy_end,
                          struct description **contents);
