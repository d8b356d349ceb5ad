/* Regular files. The offset lives in the description, so every host call is positioned. */
#pragma once

#include "files/transfer.h"

long regular_seek(struct description *description, int64_t offset, int whence);

/* Each gives -EFBIG, with SIGXFSZ, if the file would grow past the process's RLIMIT_FSIZE. */
long regular_truncate(struct description *description, int64_t size);
long regular_allocate(struct description *description, int mode, int64_t offset, int64_t size);
/* How much of a write is within that limit. */
long regular_room_for_write(uint64_t start, size_t size);

/* It is for a directory too. */
long regular_sync(struct description *description, bool whole_mount);

/* Before a close: the error that the host has for writes that went through fs. */
long regular_flush(const struct description *description);

/* The bytes are in the request buffer, and came for a request of `wanted` at `offset`. */
void regular_note_ahead(const struct description *description, int64_t offset, const char *bytes,
                        size_t size, size_t wanted);

/* pread and pwrite, for a file that fs holds. */
long regular_read_from(struct description *description, struct transfer *transfer, int64_t offset);
long regular_write_to(struct description *description, struct transfer *transfer, int64_t offset);

/* pread, for a process that holds the file's descriptor `fd`. */
long regular_read_direct(struct description *description, int fd, struct segment part,
                         int64_t offset);

/* Reads into the runtime's own memory. Returns the count, which is short only at the end. */
long regular_read_at(struct description *description, void *bytes, size_t size, int64_t offset);

/* A memfd. The caller releases `*created`, whatever the result. */
long regular_create_in_memory(const char *name, bool can_be_sealed, int64_t size,
                              struct description **created);
