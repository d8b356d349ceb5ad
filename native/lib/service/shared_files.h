/* Memory that trusted processes share. It has a descriptor, so that it outlasts an exec. */
#pragma once

#include <stddef.h>

/* Zeroed, and sealed at that size. Both are for set-up, and fail the sandbox on error. */
int shared_file_create(const char *name, size_t size);
void *shared_file_map(int fd, size_t size);
