/* Keeps a second sandbox from writing to a source that is mounted with `exclusive`. */
#pragma once

#include <stddef.h>

/* Fails the sandbox if another is in the way. The sources are then held until the process ends. */
void exclusive_acquire(void);

/* The descriptors that hold them, which the launcher must keep open. */
size_t exclusive_descriptor_count(void);
int *exclusive_list_descriptors(int *list); /* Returns the end of the list. */

/* For a fork of the launcher. The descriptors lead to the host's folders, so none may keep them. */
void exclusive_leave_to_launcher(void);
