/* mmap, for any description. */
#pragma once

#include "files/descriptions.h"

/* MAP_DENYWRITE says that the file is a program or a library, as the C library's loader has it. */
long file_map(struct description *description, uintptr_t address, size_t size, int protection,
              int flags, int64_t offset);

/* For a program that is about to be read and mapped: gets its descriptor first. */
void mapping_prepare(struct description *description);

/* What msync has to do beyond the kernel's part. */
long mapping_sync(void);
