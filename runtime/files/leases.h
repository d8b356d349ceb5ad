/*
 * File leases, between the sandbox's own processes. The host does not know of them, so what happens
 * outside neither prevents a lease nor breaks one.
 */
#pragma once

#include "files/descriptions.h"

/* F_SETLEASE, through the descriptor `fd`, and F_GETLEASE. */
long lease_set(struct description *file, int fd, int type);
long lease_get(const struct description *file);

static inline bool leases_exist(void) {
    return atomic_load(&tables()->lease_extent) != 0;
}

/* Tells those whose leases an open with these flags conflicts with, and waits for them. */
long leases_break(const struct file_status *status, int flags);
