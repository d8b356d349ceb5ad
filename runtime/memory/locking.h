/*
 * mlockall, built from mlock2. The kernel's own would lock the sandbox's shared memory too, which
 * is large and sparse.
 */
#pragma once

#include "host.h"

/* Applies MCL_FUTURE to what mmap has returned. Over the limit, it unmaps that and gives -EAGAIN.
 */
long locking_cover_new_mapping(long start, size_t size, int protection);
