/* inotify for private files. Fs keeps the watches and the queues, and hears only of watched files.
 */
#pragma once

#include "tree/private/nodes.h"

#include <sys/inotify.h>

/* These need the tables' lock. */
long events_watch(struct node *node, const struct description *watcher, uint32_t mask);
void events_tell_itself(const struct node *node, uint32_t mask);
void events_tell_name(const struct node *directory, bool is_directorys, uint32_t mask,
                      uint32_t cookie, const char *name, size_t length);
/* Tells the file's watches, and those of the directory that has its entry `name`. */
void events_tell(const struct node *node, uint32_t name, uint32_t mask);

/* The same for an open file. It takes the lock itself. */
void events_tell_of_open_file(const struct description *description, uint32_t mask);
