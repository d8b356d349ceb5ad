/* Opening and closing private files. */
#pragma once

#include "tree/walk.h"

/* The private layer's `open`. */
long private_open(struct walk *walk, int flags, mode_t mode, struct description **opened);

/* The private layer's `open_parent`. */
long private_open_parent(const struct walk *walk, struct description **parent);

/* memfd_create. The caller releases `*created`, whatever the result. */
long private_create_memfd(const char *name, bool can_be_sealed, struct description **created);

/* With the tables' lock, as the description is destroyed. It may be repeated. */
void private_close(struct description *description);
