/*
 * Lets the guest keep what it learns about the host's names, for as long as that is true.
 *
 * An answer comes with tickets: slots in a shared table of versions. Fs watches the directory
 * first, reads the versions next and looks at the name last, so any later change leaves an inotify
 * event, and reading that event changes a version. Linux queues an event before the call that
 * caused it returns. A guest that finds the queue empty, and its tickets unchanged, therefore has
 * the kernel's own answer.
 *
 * Without a watch there are no tickets, and the guest asks each time. That is so on file systems
 * that others can change unseen, such as NFS and FUSE, and when the user's watches have run out.
 */
#pragma once

#include "fs/backend.h"

/* For set-up. */
void freshness_prepare(void);
bool freshness_can_watch(void);

/* A place's parent, held open so that its tickets and a later look are about one directory. */
struct watched_parent {
    struct handle directory;
    struct tickets tickets;
};

void freshness_release(struct watched_parent *parent);

#define DECLARE_WATCHED_PARENT(name)                                                               \
    __attribute__((cleanup(freshness_release))) struct watched_parent name = {.directory.fd = -1}

/* For a place that has not been looked at. If there are tickets, the parent becomes its start. */
void freshness_watch_parent(struct place *place, struct watched_parent *parent);

/* A ticket for the attributes of a directory or a mounted file, which it then reads again. */
struct ticket freshness_watch_itself(struct place *place);

/* Reads the events that wait. After the sandbox's own change, that spares the guest a request. */
void freshness_catch_up(void);
