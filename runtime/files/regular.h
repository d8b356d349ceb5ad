/* Regular files. The offset lives in the description, so every host call is positioned. */
#pragma once

#include "files/transfer.h"

/* Gives -EFBIG, with SIGXFSZ, if the file would grow past the process's RLIMIT_FSIZE. */
long regular_check_new_size(struct description *description, uint64_t size);

long regular_seek(struct description *description, int64_t offset, int whence);

/* The bytes, in the request buffer, serve reads of a fixed file until that is next used. */
void regular_note_ahead(const struct description *description, int64_t offset, const char *bytes,
                        size_t size);

/* pread, for a process that holds the file's descriptor `fd`. */
long regular_read_direct(struct description *description, int fd, struct segment part,
                         int64_t offset);

/* Reads into the runtime's own memory. Returns the count, which is short only at the end. */
long regular_read_at(struct description *description, void *bytes, size_t size, int64_t offset);

/* A memfd. The caller releases `*created`, whatever the result. */
long regular_create_in_memory(const char *name, bool can_be_sealed, int64_t size,
                              struct description **created);

/* mmap, for any description. */
long file_map(struct description *description, uintptr_t address, size_t size, int protection,
              int flags, int64_t offset);

/* What msync has to do beyond the kernel's part. */
long regular_sync_mappings(void);
