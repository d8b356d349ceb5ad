/*
 * Matches the host's real paths against the plan's `hide` patterns, one name at a time.
 *
 * The paths are the host's so that a mount's patterns also hold for every other mount of its files.
 * Two directories in which the progress is the same have the same names hidden beneath them. So a
 * rename that keeps a directory's progress can neither reveal a file nor hide one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct mount;

enum {
    MAX_PATTERN_STEPS = 1024 /* one for each name of a pattern, and of a source that has some */
};

/* The steps that a name in one directory is compared with. */
struct progress {
    uint64_t steps[MAX_PATTERN_STEPS / 64];
};

/* What covers a name if a folder has it, and if any other file does. NULL leaves it visible. */
struct covers {
    const struct mount *of_folder;
    const struct mount *of_file;
};

/* For set-up. Adds the patterns of the cover's `spec`, whose source is really at `source`. */
void patterns_add(const struct mount *cover, const char *source);

struct progress patterns_at_host_root(void);

/* Enters a name, and says what covers it. */
struct covers patterns_enter(struct progress *progress, const char *name);

/*
 * The same for each name of a path that is empty or starts with a slash. It stops at a hidden
 * folder on the way, and `*rest` is then what follows that.
 */
struct covers patterns_follow(struct progress *progress, const char *path, const char **rest);

bool progress_is_same(const struct progress *first, const struct progress *second);
