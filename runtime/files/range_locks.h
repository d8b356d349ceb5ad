/* File locks. Neither fs nor the runtime's table waits for one, so a call that should wait tries
 * again at growing intervals.
 */
#pragma once

#include "files/descriptions.h"

/* The six lock commands of fcntl. */
long range_locks_control(struct description *file, int command, guest_ptr argument);

long whole_file_lock(struct description *file, int operation);

/* A process loses its record locks on a file when it closes any descriptor of it. */
void range_locks_before_close(int fd);
void range_locks_release_all(struct process_record *record, uint32_t pid);
