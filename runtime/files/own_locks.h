/*
 * Locks on the files that nobody outside the sandbox can lock: private files, those of volumes and
 * plugins, pipes, sockets and devices. The runtime keeps them itself. None of these waits.
 */
#pragma once

#include "files/descriptions.h"

enum own_lock_kind {
    LOCK_IS_FREE,
    LOCK_OF_PROCESS,     /* Its owner is a process ID. */
    LOCK_OF_DESCRIPTION, /* This and the next have a description's index. */
    LOCK_OF_WHOLE_FILE,  /* flock, which does not meet the other two */
};

/* As F_SETLK and F_GETLK. The range counts from the file's start. */
long own_locks_set(const struct description *file, enum own_lock_kind kind,
                   const struct flock *lock);
long own_locks_find(const struct description *file, enum own_lock_kind kind, struct flock *lock);

/* Releases a process's locks on the file, or with NULL on every file. Returns whether it has
 * others. */
bool own_locks_release_process(uint32_t pid, const struct description *file);
void own_locks_release_description(const struct description *description);
