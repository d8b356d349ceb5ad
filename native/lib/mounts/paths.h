/* Comparing absolute paths that hold no link, "." or "..". */
#pragma once

#include <stdbool.h>
#include <string.h>

/* A directory is within itself. */
static inline bool path_is_within(const char *path, const char *directory) {
    size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    return strncmp(path, directory, length) == 0 && (path[length] == '/' || path[length] == '\0');
}
