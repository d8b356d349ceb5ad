/*
 * inotify for files that the host's kernel never sees. Their backend or the guest says what happens
 * to them, and the events wait here for the guest. Every function may run on any thread.
 */
#pragma once

#include "fs/backend.h"

#include <sys/inotify.h>

struct watched_file {
    const struct mount *mount; /* NULL for one of the guest's private files */
    uint64_t inode;
};

/* ---- For backends ---- */

/* `name` is the entry that it concerns if the file is a directory, and otherwise NULL. */
void own_watches_tell(struct watched_file file, uint32_t mask, uint32_t cookie, const char *name);

/* The file is gone, and its inode's number may be used again. */
void own_watches_end(struct watched_file file);

/* ---- For watches.c. A watcher is an index below MAX_INOTIFY_INSTANCES. ---- */

void own_watches_open(size_t watcher, int inotify_fd, uint32_t endpoint);
void own_watches_close(size_t watcher);

/* Returns the watch's number, which the host's instance supplies, so that no other has it. */
int own_watches_add(size_t watcher, struct watched_file file, bool is_directory, uint32_t mask);

/* Returns false if the number is not one of these watches. */
bool own_watches_remove(size_t watcher, int number);

/* Whether the host's event only tells that a number was taken from it. Each is asked about once. */
bool own_watches_is_echo(size_t watcher, const struct inotify_event *event);

size_t own_watches_waiting(size_t watcher);

/* Takes as many whole events as fit. */
size_t own_watches_take(size_t watcher, char *into, size_t size);
