/* getdents, for a private directory. */
#pragma once

#include "files/descriptions.h"

/* Like fs_list: puts up to `size` bytes of records in the request buffer, and returns how many. */
long private_list(const struct description *directory, size_t size, int64_t position);
