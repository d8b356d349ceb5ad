/*
 * Record locks on the host's files. Fs holds a description for each process and file, which owns
 * that process's locks. Where it may, it hands that in, and the process then locks without a
 * request.
 */
#pragma once

#include "files/descriptions.h"

/* F_OFD_SETLK or F_OFD_GETLK, for the process or else for the description. */
long host_locks_control(struct description *file, bool by_process, int command, struct flock *lock);

/* A process loses its record locks on a file when it closes any descriptor of it. */
void host_locks_before_close(const struct description *file);
void host_locks_release_all(struct process_record *record, uint32_t pid);
