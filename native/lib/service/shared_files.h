/* Memory that trusted processes share. It has a descriptor, so that it outlasts an exec. */
#pragma once

#include <stddef.h>
#include <sys/resource.h>

/* Zeroed, and sealed at that size. Both are for set-up, and fail the sandbox on error. */
int shared_file_create(const char *name, size_t size);
void *shared_file_map(int fd, size_t size);

/* Zeroed memory for this process alone, which costs only where it is touched. */
void *sparse_memory_map(size_t size);

/* The most bytes that shared memory should take under the caller's hard limits. */
size_t shared_room_in_addresses(void);
size_t shared_room_in_file(void);

/* Adds `size` to the soft limit on addresses, as far as it can. Returns the limit as it was. */
struct rlimit shared_make_room(size_t size);
