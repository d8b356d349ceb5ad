/* Opening the files that fs serves, and looking at them once they are open. */
#pragma once

#include "tree/walk.h"

/* The host layer's `open`. */
long host_open(struct walk *walk, int flags, mode_t mode, struct description **opened);

/*
 * Has fs open the path in the request buffer, in the given mount. The caller releases `*opened`,
 * whatever the result.
 */
long host_open_prepared(int64_t base, const struct tree_entry *mount, int flags, mode_t mode,
                        struct description **opened);

/* The host layer's `open_parent`. */
long host_open_parent(const struct walk *walk, struct description **parent);

long host_status(struct description *description, struct file_status *status);
