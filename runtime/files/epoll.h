/*
 * Epoll sets. A set is a watcher: whoever raises an endpoint adds it to the watcher's ready bits,
 * and a wait looks only at those. Each endpoint chains the items that watch it.
 * Everything here needs the tables' lock.
 */
#pragma once

#include "files/transfer.h"

#include <sys/epoll.h>

/* A held description of a new set, or NULL. */
struct description *epoll_create_set(void);
void epoll_destroy(const struct description *set);

long epoll_control(struct description *set, int operation, struct description *target, int fd,
                   struct epoll_event event);

/* Stores up to `limit` events for the program. Returns their count or -EFAULT. */
long epoll_harvest(struct description *set, guest_ptr events, int limit);

/* Removes a description that is being destroyed from every set. */
void epoll_forget_description(const struct description *description);

void epoll_link_item(uint32_t index);
